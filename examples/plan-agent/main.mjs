import { withFleet } from '../local-fleet.mjs';

const HOST = new URL('host.mjs', import.meta.url);

await withFleet(async ({ baton, start, stop, whoSays }) => {
  const session = await baton.create({ id: 'fix-login', pool: 'planners' });
  await session.attach('401 on /account');
  await session.attach("path = '/login'", { path: 'cookie.js' });
  await session.send({ type: 'user_input', content: 'Fix the login' });

  start('host-1', HOST, ['--slow']);
  await stop(await whoSays(/starts "Patch"/), { kill: true });
  console.log('host-1 is killed');
  start('host-2', HOST);
  await whoSays(/has finished/);

  console.log();
  for await (const { event } of session.read({ types: ['llm_response'] })) console.log(event.content);
  console.log((await session.get('todos')).map(({ id, status }) => `${id}: ${status}`).join(', '));
});
