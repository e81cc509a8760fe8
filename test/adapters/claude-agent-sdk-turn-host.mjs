import { turnHandler } from 'agent-baton/claude-agent-sdk';
import { baton } from './host.mjs';

let calls = 0;
async function tell() {
  if (++calls === 2) process.send('second call');
  return {};
}

const options = { ...JSON.parse(process.env.OPTIONS), hooks: { PreToolUse: [{ hooks: [tell] }] } };
baton.agent({ pool: 'p', ttlMs: 3_000 }, turnHandler(options));
