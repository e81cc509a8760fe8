import { DECLARED_FIELDS, fieldsWith, isNumberField } from '../model/fields.js';
/** The Lua tables that stand for `FIELD_LIST.name` in the scripts. */
export const FIELD_LIST = {
  isNumber: `{ ${DECLARED_FIELDS.map((name) => `['${name}'] = ${isNumberField(name)}`).join(', ')} }`,
  preloaded: `{ '${fieldsWith('preloaded').join("', '")}' }`,
};
