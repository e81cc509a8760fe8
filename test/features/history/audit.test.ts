import { expect, it } from 'vitest';
import { foldAnnotations } from '../../../src/features/history/annotation-fold.js';
import { auditTrail } from '../../../src/features/history/audit.js';
import { calls, collect, recordsOf, result, rewound, stream } from '../../transcript/support.js';

const audit = (events) => collect(auditTrail(stream(recordsOf(events))));

it('lists each call once with its result, among approvals and changes of owner', async () => {
  const from = { host: 'web', actor: 'reviewer' };
  expect(
    await audit([
      calls('a', 'b'),
      { type: 'tool_call_start', id: 'a', name: 'run' },
      { type: 'baton.asked', id: 'q', prompt: 'Run?' },
      { type: 'baton.answered', question: 'q', answer: 'yes', from },
      { ...result('a', 'failed'), isError: true },
      { type: 'baton.acquired', host: 'two', reason: 'takeover', fromHost: 'one' },
      rewound(-1),
      calls('b'),
      result('b', 'ok'),
      { type: 'baton.state_changed', from: 'running', to: 'merged' },
    ]),
  ).toMatchObject([
    { kind: 'tool_call', seq: 1, id: 'a', input: { id: 'a' }, output: 'failed', isError: true, resultSeq: 5 },
    expect.not.objectContaining({ resultSeq: expect.anything() }),
    { kind: 'asked', prompt: 'Run?' },
    { kind: 'answered', answer: 'yes', by: from },
    { kind: 'acquired', reason: 'takeover', fromHost: 'one' },
    { kind: 'tool_call', seq: 8, output: 'ok', isError: false },
    { kind: 'state_changed', from: 'running', to: 'merged' },
  ]);
});

it('does not hold everything back for a call without a result, nor lose that call', async () => {
  const others = Array.from({ length: 1500 }, () => [calls('x'), result('x')]).flat();
  const entries = await audit([calls('slow', 'never'), ...others, result('slow')]);
  expect(entries).toHaveLength(1502);
  expect(entries.slice(-2)).toMatchObject([{ id: 'slow', output: 'result of slow' }, { id: 'never' }]);
});

it('folds annotations, keeping the first resolution', async () => {
  const note = (id) => ({ type: 'baton.annotated', id, seq: 7, text: 'why?', author: 'reviewer' });
  const resolve = (id, by) => ({ type: 'baton.annotation_resolved', id, by });
  const records = recordsOf([note('a'), note('b'), resolve('a', 'first'), resolve('a', 'second'), resolve('z', 'x')]);
  const common = { seq: 7, text: 'why?', author: 'reviewer', ts: records[0].ts };
  expect(await foldAnnotations(stream(records))).toEqual([
    { id: 'a', ...common, resolved: { by: 'first', ts: records[2].ts } },
    { id: 'b', ...common },
  ]);
});
