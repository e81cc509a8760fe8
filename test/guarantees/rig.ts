import { createHash } from 'node:crypto';
import { beforeAll, onTestFinished } from 'vitest';
import { SCRIPTS, type ScriptName } from '../../src/store/scripts.generated.js';
import { deploy } from '../support/deployment.js';
import { forkFixture } from '../support/processes.js';
import { startProxy } from '../support/proxy.js';
import { type RedisNode, startStandalone } from '../support/servers.js';

/** What a call of this script has in it, for the proxy to match. */
export const callOf = (script: ScriptName) => createHash('sha1').update(SCRIPTS[script]).digest('hex');

/** Starts one Redis for the file, and gives the function that makes a deployment on it with a proxy beside it. */
export function useRig() {
  let node: RedisNode;
  beforeAll(async () => {
    node = await startStandalone();
    // Otherwise the reply that the proxy drops could be a NOSCRIPT.
    for (const script of Object.values(SCRIPTS)) await node.client().script('LOAD', script);
  });
  return async () => {
    const proxy = await startProxy(node.url);
    onTestFinished(proxy.stop);
    const deployment = await deploy({ redis: node.url });
    const { archive, namespace } = deployment;
    /** A host process that has connected. `run` starts one of the jobs of host.mjs. */
    const spawn = async (options = {}) => {
      const settings = JSON.stringify({ redis: node.url, archive, namespace, ...options });
      const host = forkFixture(new URL('host.mjs', import.meta.url), { args: [settings] });
      onTestFinished(host.stop);
      await host.next('ready', 50_000);
      return { ...host, run: (job: string, terms = {}) => host.send({ job, ...terms }) };
    };
    return { ...deployment, node, proxy, spawn };
  };
}

/** A handler that answers each input with its host's name. */
export const answerAs = (by: string) => async (lease) => {
  for await (const { seq } of lease.inbox()) await lease.append({ type: 'answer', by }, { ack: seq });
};
