const GERMAN_OFFSETS = ['+01:00', '+02:00'];

/**
 * In epoch milliseconds, or NaN. Robot's times are German local time unless they name a zone. In the hour that autumn
 * repeats, the later one is taken.
 */
export function parseRobotTime(text: string): number {
  if (/^\d{4}-\d\d-\d\d[ T].*(Z|[+-]\d\d:?\d\d)$/.test(text)) return Date.parse(text);
  const isText = (time: number): boolean =>
    new Date(time).toLocaleString('sv-SE', { timeZone: 'Europe/Berlin' }) === text.replace('T', ' ');
  return GERMAN_OFFSETS.map((offset) => Date.parse(text.replace(' ', 'T') + offset)).find(isText) ?? Number.NaN;
}
