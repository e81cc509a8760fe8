import { createRequire } from 'node:module';
import { run } from './guarded.js';
import { LOOPBACK, REDIS_READY, storageArguments } from './server.js';

const IMAGE = 'redis:8-alpine';
const REDIS_PORT = 6379;
const PROBE_TIMEOUT_MS = 5_000;
const PROBE = `require(process.argv[1]).getContainerRuntimeClient().then(
  () => process.exit(0),
  (error) => { console.error(error.message); process.exit(1); })`;

interface ContainerOptions {
  port: number;
  /** Where a persistent Redis keeps its data. */
  dir: string | undefined;
  log: ((message: string) => void) | undefined;
}

/** Redis in a container. The reaper that testcontainers starts removes it if this process dies. */
export async function startContainer({
  port,
  dir,
  log,
}: ContainerOptions): Promise<{ source: string; stop(): Promise<void> }> {
  await probeEngine();
  const { GenericContainer, Wait } = await import('testcontainers');

  class LoopbackContainer extends GenericContainer {
    protected override async beforeContainerCreated(): Promise<void> {
      this.hostConfig.PortBindings = { [`${REDIS_PORT}/tcp`]: [{ HostIp: LOOPBACK, HostPort: String(port) }] };
    }
  }

  log?.(`Starting ${IMAGE} in Docker.`);
  const container = new LoopbackContainer(IMAGE)
    .withExposedPorts(REDIS_PORT)
    .withCommand(['redis-server', ...storageArguments(dir !== undefined)])
    .withWaitStrategy(Wait.forLogMessage(REDIS_READY));
  if (dir !== undefined) {
    container.withBindMounts([{ source: dir, target: '/data' }]);
    // Otherwise the image gives the user's folder to an account of its own.
    if (process.getuid) container.withUser(`${process.getuid()}:${process.getgid?.()}`);
  }
  const started = await container.start();
  return { source: `${IMAGE} in Docker`, stop: async () => void (await started.stop()) };
}

/** In a process of its own, since a request to an engine that never answers would keep this one from exiting. */
async function probeEngine(): Promise<void> {
  if (process.env.BATON_NO_DOCKER) throw new Error('Docker is turned off by BATON_NO_DOCKER');
  let library: string;
  try {
    library = createRequire(import.meta.url).resolve('testcontainers');
  } catch {
    throw new Error('Docker needs the testcontainers package, which is not installed');
  }
  await run(process.execPath, ['--input-type=commonjs', '-e', PROBE, library], PROBE_TIMEOUT_MS).catch((cause) => {
    throw new Error('no Docker engine answers', { cause });
  });
}
