import { describe, expect, test } from 'vitest';
import { attachmentBlock, expandPlaceholders } from '../../src/features/attachments/placeholders.js';
import { VALUE_SCHEMAS } from '../../src/model/working-state.js';
import { validate } from '../../src/util/validate.js';

const task = (id: string, ...dependsOn: string[]) => ({ id, title: id, status: 'pending', dependsOn });

describe('typed values', () => {
  test.each([
    ['todos', [{ id: '1', content: 'x', status: 'later' }], 'todos[0].status'],
    ['tasks', [task('a'), task('a')], 'tasks[1].id: a is used twice'],
    ['tasks', [task('a', 'b')], 'tasks[0].dependsOn: no task has the id b'],
    ['tasks', [task('a', 'a')], 'cycle: a -> a'],
    ['tasks', [task('x', 'a'), task('a', 'b'), task('b', 'c'), task('c', 'a')], 'cycle: a -> b -> c -> a'],
    ['queue', [{ content: 3 }], 'queue[0].content'],
    ['director', { children: [{ id: 'a' }] }, 'director.children[0].status'],
  ] as const)('bad %s are refused: %j', (name, value, message) => {
    expect(() => validate(VALUE_SCHEMAS[name], value, name)).toThrow(message);
  });

  test('a long chain of diamonds is no cycle', () => {
    const tasks = Array.from({ length: 20_000 }, (_, n) =>
      task(`${n}`, ...(n < 19_998 ? [`${n + 1}`, `${n + 2}`] : [])),
    );
    expect(validate(VALUE_SCHEMAS.tasks, tasks, 'tasks')).toHaveLength(20_000);
  });
});

describe('placeholders', () => {
  const text = (value: string) => ({ type: 'text', text: value });

  test('known ones expand once, and unknown ones stay as typed', async () => {
    const known = {
      'text 1': text('has [image #1]'),
      'image 1': { type: 'image' },
      'file app/[id]/a b.ts': text('code'),
    };
    const blocks = await expandPlaceholders(
      'See [pasted #1] [image #1][file #1], [pasted #01] and [[file:app/[id]/a b.ts]] [file:/etc/hosts]',
      (ref) => known[`${ref.kind} ${'path' in ref ? ref.path : ref.number}`],
    );
    expect(blocks).toEqual([
      text('See '),
      text('has [image #1]'),
      { type: 'image' },
      text('[file #1], [pasted #01] and ['),
      text('code'),
      text('] [file:/etc/hosts]'),
    ]);
  });

  test('files become text where they are text, and base64 otherwise', () => {
    const file = (mediaType: string, bytes: Buffer) => attachmentBlock({ kind: 'file', path: 'a', mediaType, bytes });
    expect(file('application/octet-stream', Buffer.from('ü'))).toEqual(text('<file path="a">\nü\n</file>'));
    const source = { type: 'base64', media_type: 'image/png', data: '/w==' };
    expect(file('image/png', Buffer.from([255]))).toEqual({ type: 'image', source });
    expect(file('application/pdf', Buffer.from('%PDF'))).toMatchObject({ type: 'document', title: 'a' });
  });
});
