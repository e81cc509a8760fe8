import { expect, it } from 'vitest';
import { Timeline } from '../../../src/features/history/timeline.js';
import { checkpoint, recordsOf, rewound, says, user } from '../../transcript/support.js';

const snapshot = (...paths) => ({ type: 'file_snapshot', files: paths.map((path) => ({ path, action: 'created' })) });
const prompts = [0, 1, 2].flatMap((index) => [user(`p${index}`), checkpoint(index), snapshot('a', 'b')]);

function fold(...events) {
  const timeline = new Timeline();
  for (const record of recordsOf([...prompts, ...events])) timeline.add(record);
  return timeline;
}

it('lists checkpoints', () => {
  expect(fold().checkpoints()[1]).toEqual({ index: 1, preview: 'p1', ts: expect.any(String), seq: 5, fileCount: 2 });
});

it('plans to undo every later snapshot, not one interval', () => {
  expect(fold().plan({ to: 0 })).toEqual({ toPromptIndex: 0, keepThroughSeq: 2, snapshotSeqs: [3, 6, 9] });
  expect(fold().plan({ prompts: 2 })).toEqual({ toPromptIndex: 1, keepThroughSeq: 5, snapshotSeqs: [6, 9] });
  for (const target of [{ to: 'start' }, { prompts: 4 }]) {
    expect(fold().plan(target)).toEqual({ toPromptIndex: -1, keepThroughSeq: 0, snapshotSeqs: [3, 6, 9] });
  }
});

it('forgets what a rewind undid', () => {
  const timeline = fold(rewound(1), snapshot('c'));
  expect(timeline.checkpoints().map(({ index, fileCount }) => [index, fileCount])).toEqual([
    [0, 2],
    [1, 1],
  ]);
  expect(timeline.plan({ to: 0 }).snapshotSeqs).toEqual([3, 11]);
  expect(() => timeline.plan({ to: 2 })).toThrow(expect.objectContaining({ code: 'NOT_FOUND' }));
});

it('goes further back with each rewind by one prompt', () => {
  expect(fold(rewound(2)).plan({ prompts: 1 }).toPromptIndex).toBe(1);
  expect(fold(rewound(2), says('again')).plan({ prompts: 1 }).toPromptIndex).toBe(2);
  expect(() => fold().plan({ prompts: 0 })).toThrow(/prompts/);
});

it('keeps the right checkpoints under separate and nested rewinds', () => {
  const live = (...events) =>
    fold(...events)
      .checkpoints()
      .map(({ index }) => index);
  const twice = [rewound(1), checkpoint(3), says('x'), rewound(3)];
  expect(live(...twice)).toEqual([0, 1, 3]);
  expect(live(...twice, rewound(0))).toEqual([0]);
  expect(live(...twice, rewound(-1))).toEqual([]);
});
