// Stands before a Redis on loopback, and holds back what is sent to it.
import { connect, createServer } from 'node:net';

const [port, delayMs] = process.argv.slice(2).map(Number);
const server = createServer({ noDelay: true }, (client) => {
  const redis = connect({ host: '127.0.0.1', port, noDelay: true });
  client.on('data', (bytes) => setTimeout(() => redis.write(bytes), delayMs));
  redis.pipe(client);
  for (const socket of [client, redis]) socket.on('error', () => {});
});
server.listen(0, '127.0.0.1', () => process.send({ type: 'ready', url: `redis://127.0.0.1:${server.address().port}` }));
