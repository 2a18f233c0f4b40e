import { Ajv } from 'ajv';
import { type Static, type TNull, type TSchema, type TUnion, Type } from 'typebox';

const ajv = new Ajv({ strict: false });

export function nullable<T extends TSchema>(schema: T): TUnion<[T, TNull]> {
  return Type.Union([schema, Type.Null()]);
}

/** Checks outside data against a schema. Fields that the schema does not name pass. */
export function checked<T extends TSchema>(schema: T, data: unknown, toError: (problem: string) => Error): Static<T> {
  // Ajv compiles each schema object once, so schemas must be constants.
  const validate = ajv.compile(schema);
  if (!validate(data)) throw toError(ajv.errorsText(validate.errors?.slice(0, 1), { dataVar: '' }).trim());
  return data as Static<T>;
}
