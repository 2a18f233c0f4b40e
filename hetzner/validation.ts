import { Ajv } from 'ajv';
import { type Static, type TNull, type TSchema, type TUnion, Type } from 'typebox';

export function nullable<T extends TSchema>(schema: T): TUnion<[T, TNull]> {
  return Type.Union([schema, Type.Null()]);
}

/** The schemas come from TypeBox, so Ajv need not compile its own schema of schemas to check them. */
const OPTIONS = { strict: false, meta: false, validateSchema: false };

type Check = <T extends TSchema>(schema: T, data: unknown, toError: (problem: string) => Error) => Static<T>;

function checkWith(ajv: Ajv): Check {
  return <T extends TSchema>(schema: T, data: unknown, toError: (problem: string) => Error) => {
    // Ajv compiles each schema object once, so schemas must be constants.
    const validate = ajv.compile(schema);
    if (!validate(data)) throw toError(ajv.errorsText(validate.errors?.slice(0, 1), { dataVar: '' }).trim());
    return data as Static<T>;
  };
}

/** Checks outside data against a schema. Fields that the schema does not name pass. */
export const checked = checkWith(new Ajv(OPTIONS));

/**
 * Like `checked`, but fills in defaults and drops those fields, so that a traffic counter neither takes memory nor
 * counts as a change.
 */
export const trimmed = checkWith(new Ajv({ ...OPTIONS, removeAdditional: 'all', useDefaults: true }));
