import { describe, expect, test, vi } from 'vitest';
import { slowTests } from '../../support/servers.js';

vi.mock('ai', () => import('ai-7'));

if (slowTests) {
  await import('./agent.js');
  await import('./chat.js');
}

describe.runIf(slowTests)('the alias', () => {
  test('is version 7', async () => expect((await import('./support.js')).isVersion7).toBe(true));
});
