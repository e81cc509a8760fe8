// Connects, and so upgrades, but stands still before the nth call of one step until it is told to go on or is killed.
import { once } from 'node:events';
import { connect } from 'agent-baton';
import { Link } from '../../../dist/src/store/link.js';

let [options, step, nth] = process.argv.slice(2);
const { call } = Link.prototype;
const calls = {};
let pause;
Link.prototype.call = async function (slot, intent, sent) {
  // The step of a partition is its first argument, and each argument is two lines.
  const called = sent.script === 'upgrade-partition' ? sent.encoded.split('\r\n')[2 * sent.keyCount + 1] : sent.script;
  calls[called] = (calls[called] ?? 0) + 1;
  if (called === step && calls[called] === Number(nth)) {
    pause = once(process, 'message').then(([next]) => {
      [step, nth] = next;
    });
    process.send('standing');
  }
  await pause;
  return call.call(this, slot, intent, sent);
};

const baton = await connect(JSON.parse(options));
await baton.close();
process.disconnect();
