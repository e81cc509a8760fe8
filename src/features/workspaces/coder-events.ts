import { z } from 'zod';
import { BatonError } from '../../util/errors.js';

const text = z.string().min(1);
const contractSchema = z.looseObject({
  description: text,
  checks: z.array(z.looseObject({ name: text, command: z.string().optional() })),
});

const event = <Type extends string, Shape extends z.ZodRawShape>(type: Type, shape: Shape) =>
  z.looseObject({ type: z.literal(type), ...shape });

export const coderEventSchema = z.discriminatedUnion('type', [
  event('intent', { intent: text, maxIterations: z.int().positive().optional() }),
  event('contract_proposed', { contract: contractSchema }),
  event('engine_selected', { engine: text }),
  event('engine_fallback', { engine: text, reason: z.string().optional() }),
  event('iteration_started', {}),
  event('plan_text', { text: z.string() }),
  event('tool_use', { id: z.string(), name: text }),
  event('tool_result', { id: z.string() }),
  event('check_started', { name: text }),
  event('check_completed', { name: text, passed: z.boolean(), exitCode: z.int().nullish() }),
  event('external_event', { data: z.unknown().optional() }),
  event('diff_ready', { diff: z.string().optional() }),
  event('merge_completed', { branch: text, commit: z.string().optional() }),
  event('error', { message: z.string() }),
]);

/** A step of a coder session's progress. */
export type CoderEvent = z.infer<typeof coderEventSchema>;
/** What is to be done, and the named checks that show it done. */
export type CoderContract = z.infer<typeof contractSchema>;

/** What a coder session's progress events add up to. */
export interface CoderRecord {
  intent?: string;
  engine?: string;
  iterations: number;
  maxIterations?: number;
  contract?: CoderContract;
  /** The last result of each check. */
  checks: { name: string; passed: boolean; exitCode?: number }[];
  resultBranch?: string;
  error?: string;
}

export const NEW_CODER_RECORD: CoderRecord = { iterations: 0, checks: [] };

/** The record after an event: the same object, if the event changes nothing. */
export function advanceCoder(record: CoderRecord, event: CoderEvent): CoderRecord {
  switch (event.type) {
    case 'intent':
      return { ...record, intent: event.intent, maxIterations: event.maxIterations };
    case 'contract_proposed':
      return { ...record, contract: event.contract, checks: [] };
    case 'engine_selected':
    case 'engine_fallback':
      return { ...record, engine: event.engine };
    case 'iteration_started': {
      const [value, limit = Infinity] = [record.iterations + 1, record.maxIterations];
      if (value <= limit) return { ...record, iterations: value };
      const message = `This would be iteration ${value}, over the limit of ${limit}. Fail the session, or raise maxIterations.`;
      throw new BatonError('CAPACITY_EXCEEDED', message, { dimension: 'iterations', value, limit });
    }
    case 'check_completed': {
      const result = { name: event.name, passed: event.passed, exitCode: event.exitCode ?? undefined };
      return { ...record, checks: [...record.checks.filter(({ name }) => name !== event.name), result] };
    }
    case 'merge_completed':
      return { ...record, resultBranch: event.branch };
    case 'error':
      return { ...record, error: event.message };
    default:
      return record;
  }
}
