import type { RunContext } from '@openai/agents';
import type { StepOptions } from '../../index.js';
import { hasCode } from '../../util/errors.js';
import { fieldsOf } from '../../util/objects.js';
import { invalid } from '../../util/validate.js';
import { rebuild } from '../shared/remainder.js';
import { INTERRUPTED_RESULT } from '../shared/steps.js';
import { by, digest, storable } from './events.js';
import { currentTurn, readUnlessCancelled } from './turn.js';

/**
 * Makes each call of a tool's `execute` a step of the turn's lease. It cannot start once the session is lost, and when
 * the turn is run again a finished call gives its stored output. One that was cut off is reported to the model, unless
 * it is `repeatable`, when it runs again.
 */
export function journalled<Input, Output, Context = unknown, Details = unknown>(
  execute: (input: Input, context?: RunContext<Context>, details?: Details) => Output | Promise<Output>,
  options: StepOptions = {},
): (input: Input, context?: RunContext<Context>, details?: Details) => Promise<Output> {
  // The SDK knows a tool's parser and its agent by identity, so a wrapped tool would change what `needsApproval` sees.
  if (typeof execute !== 'function') throw invalid('execute', "expected the tool's execute function, not the tool");
  return async (input, context, details) => {
    const turn = currentTurn();
    const { callId, name, arguments: given } = fieldsOf(fieldsOf(details).toolCall);
    if (callId === undefined) throw invalid('details.toolCall', 'a journalled tool must be called by the runner');
    const call = digest([callId, name, given]);
    // A sub-agent that is run twice may give its calls the same ids.
    const count = (turn.calls.get(call) ?? 0) + 1;
    turn.calls.set(call, count);
    const key = `${by}:${turn.index}:${call}${count > 1 ? `:${count}` : ''}`;

    let ran: { output: Output } | { error: unknown } | undefined;
    const work = async (): Promise<unknown> => {
      try {
        ran = { output: await execute(input, context, details) };
      } catch (error) {
        ran = { error };
        throw error;
      }
      return storable(ran.output);
    };
    try {
      const failure = await readUnlessCancelled(turn, ({ heardFailures }) => heardFailures.get(key));
      if (failure !== undefined) {
        ran = { error: new Error(failure) };
        throw ran.error;
      }
      const stored = await turn.lease.step(key, work, options);
      return ran && 'output' in ran ? ran.output : (rebuild(stored, undefined) as Output);
    } catch (error) {
      if (ran && 'error' in ran) throw error;
      if (hasCode(error, 'STEP_INTERRUPTED')) return INTERRUPTED_RESULT as Output;
      turn.fail(error);
      throw error;
    }
  };
}
