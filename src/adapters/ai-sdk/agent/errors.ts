import { fieldsOf, isFields, stringOf } from '../../../util/objects.js';
import { finalError, providerError } from '../../shared/provider-errors.js';

/** What a provider throws before it has sent anything, and would throw again. */
const MISTAKES =
  /^AI_(LoadAPIKey|LoadSetting|InvalidPrompt|InvalidArgument|NoSuchModel|UnsupportedFunctionality)Error$/;

/** What to throw for the failure of a model call. An error in a stream may be the provider's own JSON. */
export function modelError(error: unknown): unknown {
  if (MISTAKES.test(String(fieldsOf(error).name))) return finalError(error);
  if (error instanceof Error || !isFields(error)) return providerError(error);
  const message = stringOf(error.message) ?? stringOf(fieldsOf(error.error).message) ?? JSON.stringify(error);
  return providerError(new Error(message, { cause: error }));
}

/** The errors of the SDK's loop, such as that of invalid options, would only come again. A download may yet succeed. */
export function loopError(error: unknown): unknown {
  const { name, final } = fieldsOf(error);
  return !final && String(name).startsWith('AI_') && name !== 'AI_DownloadError' ? finalError(error) : error;
}
