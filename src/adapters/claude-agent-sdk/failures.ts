import type { SDKAssistantMessageError, SDKResultMessage } from '@anthropic-ai/claude-agent-sdk';
import { finalError, providerError } from '../shared/provider-errors.js';

const PASSING_ERRORS: unknown[] = [
  undefined,
  'rate_limit',
  'overloaded',
  'server_error',
  'unknown',
  'cloud_credential_error',
];
const PASSING_ENDS: unknown[] = [
  undefined,
  'api_error',
  'model_error',
  'turn_setup_failed',
  'aborted_streaming',
  'aborted_tools',
];

/** The error of a query that ended with this result, if it failed. `kind` is what its last response said was wrong. */
export function failureOf(result: SDKResultMessage, kind: SDKAssistantMessageError | undefined): unknown {
  const reason = result.terminal_reason;
  if (reason === 'tool_deferred')
    return finalError(
      new Error('A hook in the settings deferred a call. Let it ask, and the call becomes a question.'),
    );
  if (!result.is_error) return undefined;
  if (result.subtype !== 'success') {
    const error = Object.assign(new Error(result.errors.join('\n') || result.subtype), { code: result.subtype });
    const passes = result.subtype === 'error_during_execution' && !result.startup_failure_reason;
    return passes && PASSING_ENDS.includes(reason) ? error : finalError(error);
  }
  const error = Object.assign(new Error(result.result), { code: kind, status: result.api_error_status });
  if (!PASSING_ERRORS.includes(kind) || !PASSING_ENDS.includes(reason)) return finalError(error);
  return providerError(error);
}
