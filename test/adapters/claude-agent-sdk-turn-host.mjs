import { turnHandler } from 'agent-baton/claude-agent-sdk';
import { baton } from './host.mjs';

baton.agent({ pool: 'p', ttlMs: 3_000 }, turnHandler(JSON.parse(process.env.OPTIONS)));
