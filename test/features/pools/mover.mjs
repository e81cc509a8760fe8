// Moves a pool, and stands still once some of its sessions have moved.
import { connect } from 'agent-baton';
import { Store } from '../../../dist/src/store/store.js';

const { run } = Store.prototype;
let calls = 0;
Store.prototype.run = async function (script, ...rest) {
  if (script === 'move' && ++calls > 5) await new Promise(() => process.send('standing'));
  return run.call(this, script, ...rest);
};
await (await connect(JSON.parse(process.argv[2]))).pool('v1').moveTo('v2');
