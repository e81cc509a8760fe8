// Connects with the build in argv[2], and runs the functions that its parent sends.
import { pathToFileURL } from 'node:url';
import { runInThisContext } from 'node:vm';

const load = (path) => import(pathToFileURL(`${process.argv[2]}/dist/${path}/index.js`));
const [{ connect }, workers] = await Promise.all([load('src'), load('workers')]);
const scope = { workers, kept: {}, logged: [] };
const note = (facts, text) => scope.logged.push(`${text} ${JSON.stringify(facts)}`);
const logger = { child: () => logger, debug: note, info: note, warn: note, error: note };

const answer = (job) =>
  job().then(
    (value) => process.send({ type: 'done', value }),
    ({ code, reason, message }) => process.send({ type: 'done', error: { code, reason, message } }),
  );

process.on('message', ({ source, argument }) => answer(async () => runInThisContext(`(${source})`)(scope, argument)));
await answer(async () => {
  scope.baton = await connect({ ...JSON.parse(process.argv[3]), logger });
});
