import { sweepWorkspaces } from 'agent-baton';
import { joinFleet } from '../local-fleet.mjs';
import { createCoder } from './coder.mjs';
import { createLead } from './lead.mjs';

const [pool, repository] = process.argv.slice(2);
const { baton, say } = await joinFleet();

const { worktrees } = await sweepWorkspaces(baton, { repository });
baton.serve({ pool, concurrency: 1, ttlMs: 4_000 }, (pool === 'leads' ? createLead : createCoder)(repository, say));
say(`serves ${pool}`);
if (worktrees.length > 0) say('has swept away what it left when it died');
