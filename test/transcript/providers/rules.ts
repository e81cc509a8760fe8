export const isObject = (value) => typeof value === 'object' && value !== null && !Array.isArray(value);
export const isWeb = (url) => /^https?:\/\//i.test(url);

export function strings(value, found = []) {
  if (typeof value === 'string') found.push(value);
  else if (typeof value === 'object' && value !== null) for (const each of Object.values(value)) strings(each, found);
  return found;
}

const MAGIC = { 'image/png': '\x89PNG', 'image/jpeg': '\xff\xd8\xff', 'image/gif': 'GIF8', 'application/pdf': '%PDF' };

export const BYTES = {
  /** Whether the data is base64, and does not begin like a file of another type. */
  agree(data, mediaType) {
    const start = Buffer.from(data.slice(0, 12), 'base64').toString('latin1');
    const actual = Object.keys(MAGIC).find((type) => start.startsWith(MAGIC[type])) ?? mediaType;
    return /^[A-Za-z0-9+/]+=*$/.test(data) && actual === mediaType;
  },
};

/** Makes a function that gives the rules which the messages break. */
export const rules = (check) => (messages) => {
  const broken = [];
  const need = (holds, rule) => Boolean(holds) || (broken.push(rule) && false);
  const fields = (value, required, optional = '') => {
    if (!need(isObject(value), `an object has ${required}`)) return false;
    const [must, may] = [required, optional].map((names) => names.split(' ').filter(Boolean));
    const missing = must.filter((name) => value[name] === undefined);
    const extra = Object.keys(value).filter((name) => !['type', ...must, ...may].includes(name));
    return (
      need(missing.length === 0, `no field is missing: ${missing}`) &&
      need(extra.length === 0, `no field is unknown: ${extra}`)
    );
  };
  check(messages, { need, fields });
  return broken;
};
