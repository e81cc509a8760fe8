import { Validator } from '@langchain/core/utils/json_schema';
import type { ToolCall, Turn, TurnQuestion } from '../../../index.js';
import { type Fields, fieldsOf, stringOf } from '../../../util/objects.js';
import { type ApprovalOptions, askApproval, type Decision } from '../../shared/approvals.js';
import { digestOf } from '../../shared/steps.js';
import type { Pause } from './interrupts.js';

const PROMPT_FIELDS = ['prompt', 'question', 'message', 'description'];
const PROMPT_CHARACTERS = 4_000;
/** A question holds 64 KiB. */
const MAX_DATA_BYTES = 40_000;

const listOf = (value: unknown): Fields[] => (Array.isArray(value) ? value.map(fieldsOf) : []);

/** Why the schema refuses the value, if it does. */
function problemOf(schema: unknown, value: unknown): string | undefined {
  const { valid, errors } = new Validator(structuredClone(schema ?? {})).validate(value);
  return valid ? undefined : (errors.at(-1)?.error ?? 'It does not fit the schema.');
}

/** What a person is shown of an interrupt's value. */
export function questionOf(value: unknown): Pick<TurnQuestion, 'prompt' | 'data'> {
  const text = [value, ...PROMPT_FIELDS.map((field) => fieldsOf(value)[field])].map(stringOf).find(Boolean);
  const prompt = text?.slice(0, PROMPT_CHARACTERS).toWellFormed() ?? 'The agent is waiting for an answer.';
  const json = JSON.stringify(value ?? null);
  if (value === prompt) return { prompt };
  if (Buffer.byteLength(json) <= MAX_DATA_BYTES) return { prompt, data: value };
  return {
    prompt,
    data: { valueStart: json.slice(0, PROMPT_CHARACTERS).toWellFormed(), valueCharacters: json.length },
  };
}

/** An answer that the interrupt's schema refuses would fail the node, so the question is asked again. */
async function askAnything(turn: Turn, key: string, { value, schema, call }: Pause): Promise<unknown> {
  const listed = fieldsOf(schema).enum;
  const choices = Array.isArray(listed) && listed.length <= 100 && listed.every(stringOf) ? listed : undefined;
  const question = questionOf(value);
  for (let [times, prompt] = [0, question.prompt]; ; times++) {
    const answer = await turn.ask(`${key}:${times}`, { ...question, prompt, choices, call });
    const problem = problemOf(schema, answer);
    if (problem === undefined) return answer;
    prompt = `${question.prompt}\n\nThe last answer could not be used. ${problem.slice(0, PROMPT_CHARACTERS)}`;
  }
}

/** In the words of LangChain's human-in-the-loop middleware, whose two modes spell the edit's field differently. */
function verdictOf(decision: Decision, name: string, editField: string): Fields {
  if (!decision.approved) return { type: 'reject', message: decision.message };
  return decision.edited ? { type: 'edit', [editField]: { name, args: decision.input } } : { type: 'approve' };
}

/** Asks until the decision is one that the middleware allows for the tool. */
async function review(
  ask: (times: number) => Promise<Decision>,
  verdict: (decision: Decision) => Fields,
  allows: (verdict: Fields) => boolean,
): Promise<Fields> {
  for (let times = 0; ; times++) {
    const given = verdict(await ask(times));
    if (allows(given)) return given;
  }
}

/** Puts an interrupt to a person, and resolves what `interrupt` is to return. A review of calls is a question for each. */
export async function askAbout(turn: Turn, key: string, pause: Pause, options: ApprovalOptions): Promise<unknown> {
  const { type, tool_call_id: id, name, args, actionRequests, reviewConfigs } = fieldsOf(pause.value);
  if (type === 'tool_approval' && typeof id === 'string' && typeof name === 'string') {
    return review(
      (times) => askApproval(turn, `${key}:${times}`, { id, name, input: args }, options),
      (decision) => verdictOf(decision, name, 'edited_action'),
      (verdict) => problemOf(pause.schema, verdict) === undefined,
    );
  }
  if (!Array.isArray(actionRequests) || !Array.isArray(reviewConfigs)) return askAnything(turn, key, pause);

  const unmatched = [...(pause.calls ?? [])];
  const decisions = listOf(actionRequests).map(({ name, args }, at) => {
    const asked: ToolCall = { name: String(name), input: args };
    const found = unmatched.findIndex((call) => call.name === name && digestOf(call.input) === digestOf(args));
    const [call = asked] = found < 0 ? [] : unmatched.splice(found, 1);
    const allowed = [fieldsOf(reviewConfigs[at]).allowedDecisions].flat();
    return review(
      (times) => askApproval(turn, `${key}:${at}:${times}`, call, options),
      (decision) => verdictOf(decision, call.name, 'editedAction'),
      ({ type, editedAction }) =>
        allowed.includes(type) && (type !== 'edit' || !problemOf({ type: 'object' }, fieldsOf(editedAction).args)),
    );
  });
  return { decisions: await Promise.all(decisions) };
}
