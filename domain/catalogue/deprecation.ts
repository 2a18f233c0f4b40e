import type { Offer } from '../../hetzner/cloud/catalogue.ts';
import { conditionOf } from '../../operator/conditions.ts';
import type { Reconciled, Scope } from '../../operator/scope.ts';
import type { Clock } from '../../time/clock.ts';

// Hetzner retires a server type location by location, and announces each date.

/** This condition is present only while it is false, and does not affect Ready. */
export const TYPE_CONDITION = 'ServerTypeCurrent';
export const DEPRECATION_REMEDY = 'roll out machines of another type; servers that exist keep running';

export function isWithdrawn({ deprecation }: Offer, clock: Clock): boolean {
  return Boolean(deprecation && Date.parse(deprecation.unavailable_after) <= clock.wallTime());
}

/** What Hetzner has announced for these types in these locations, if anything. */
export function deprecationNotice(types: { name: string; locations: Offer[] }[], where: string[]): string | undefined {
  const ends = types.flatMap((type) =>
    type.locations.flatMap(({ name, deprecation }) =>
      deprecation && where.includes(name)
        ? `${type.name} in ${name} after ${deprecation.unavailable_after.slice(0, 10)}`
        : [],
    ),
  );
  return ends.length > 0 ? `Hetzner creates no ${[...new Set(ends)].join(', and no ')}` : undefined;
}

export function reportDeprecation<T extends Reconciled>(scope: Scope<T>, notice: string | undefined): void {
  if (!notice) return scope.setCondition(TYPE_CONDITION);
  const [reason, message] = ['ServerTypeDeprecated', `${notice}: ${DEPRECATION_REMEDY}`] as const;
  if (conditionOf(scope.object, TYPE_CONDITION)?.message !== message) scope.warn(reason, message);
  scope.setCondition(TYPE_CONDITION, { isTrue: false, reason, message });
}
