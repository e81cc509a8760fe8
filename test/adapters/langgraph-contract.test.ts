import { randomUUID } from 'node:crypto';
import { deltaChannelHistoryTests, validate } from '@langchain/langgraph-checkpoint-validation';
import { afterAll, afterEach, beforeAll, beforeEach, describe, expect, it } from 'vitest';
import { BatonSaver } from '../../src/adapters/langgraph/index.js';
import { type Baton, connect } from '../../src/index.js';
import { redisUrl, scratchFolder } from '../support/servers.js';

// The suite expects these as globals.
Object.assign(globalThis, { afterAll, afterEach, beforeAll, beforeEach, describe, expect, it });

let baton: Baton;
beforeAll(async () => {
  baton = await connect({ redis: await redisUrl(), archive: scratchFolder(), namespace: `test-${randomUUID()}` });
});
afterAll(() => baton.close());

const initializer = {
  checkpointerName: 'BatonSaver',
  createCheckpointer: () => new BatonSaver(baton.tenant(randomUUID())),
};
validate(initializer);
deltaChannelHistoryTests(initializer);
