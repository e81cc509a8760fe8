import { connect } from 'agent-baton';
import { startWorkers } from 'agent-baton/workers';

startWorkers(await connect(JSON.parse(process.argv[2])), { only: ['archiver'] });
process.send('ready');
