import { connect } from 'agent-baton';
import { restore } from 'agent-baton/workers';
import { settings } from './settings.mjs';

await restore(await connect(settings), { onProgress: () => process.kill(process.pid, 'SIGKILL') });
