// An adapter marks its references with keys such as `$`, so a user's key that begins with `$` gains another.
export const escapeKey = (key: string): string => (key.startsWith('$') ? `$${key}` : key);
export { unescapeKey } from '../../util/rebuild.js';
