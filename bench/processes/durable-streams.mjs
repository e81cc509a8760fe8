// The peer of the gateway's benchmark. Given a folder, it syncs each append to disk before it answers.
import { DurableStreamTestServer } from '@durable-streams/server';

const server = new DurableStreamTestServer({ port: 0, host: '127.0.0.1', dataDir: process.argv[2] });
process.send({ type: 'ready', url: await server.start() });
