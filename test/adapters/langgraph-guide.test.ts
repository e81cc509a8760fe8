import { mkdirSync, readFileSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { expect, test } from 'vitest';
import { scratchFolder, slowTests, startStandalone } from '../support/servers.js';
import { startHost } from './support.js';

const root = fileURLToPath(new URL('../../', import.meta.url));
const MODEL = `
import { ScriptedChat } from '${new URL('langgraph-model.mjs', import.meta.url)}';
const calls = [{ id: 'call_1', name: 'refund', input: { order: 7 } }];
export const model = new ScriptedChat((messages) => (messages.at(-1).type === 'tool' ? { text: messages.at(-1).text } : { calls }));`;

test.runIf(slowTests)("the guide's agent refunds once its call is approved", async () => {
  const [folder, { url }] = [scratchFolder(), await startStandalone()];
  mkdirSync(join(folder, 'node_modules'));
  symlinkSync(root, join(folder, 'node_modules/agent-baton'));
  for (const name of ['langchain', 'zod'])
    symlinkSync(join(root, 'node_modules', name), join(folder, 'node_modules', name));
  writeFileSync(join(folder, 'model.mjs'), MODEL);
  const guide = readFileSync(join(root, 'docs/adapters/langgraph.md'), 'utf8');
  const [, client] = [...guide.matchAll(/```js\n\/\/ (\w+\.mjs)\n(.*?)```/gs)].map(([, name, code]) => {
    writeFileSync(
      join(folder, name),
      code.replace('redis://127.0.0.1:6379', url).replace('./archive', join(folder, 'archive')),
    );
    return startHost(join(folder, name), {});
  });
  expect((await client.exited).code).toBe(0);
  expect(client.output()).toBe('Order 7 is refunded.');
});
