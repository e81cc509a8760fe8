import { existsSync, mkdtempSync, readFileSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { node, tool } from './run.mjs';

/** Files that run when they are named, and under `npm run test:all`. */
const SLOW_FILES = [
  'adapters/claude-agent-sdk',
  'adapters/contract/claude-agent-sdk',
  'adapters/contract/langgraph',
  'adapters/langgraph',
  'adapters/langgraph-contract',
  'adapters/openai-agents',
  'adapters/resumable-stream',
  'archive/storage',
  'archive/unreachable',
  'cli/import',
  'cli/operate',
  'cli/pools',
  'cli/sessions',
  'cli/turns',
  'cli/usage',
  'cli/working-state',
  'dashboard/lasting',
  'dashboard/operating',
  'dashboard/session',
  'examples/ai-sdk',
  'examples/coding-fleet',
  'examples/local-fleet',
  'examples/support-agent',
  'examples/tool-loop',
  'features/erasure/failures',
  'features/erasure/memory',
  'features/erasure/ways-in',
  'features/finding/random',
  'features/finding/search',
  'features/history/in-part',
  'features/history/rewind-state',
  'features/supervision/retry',
  'features/webhooks/managing',
  'features/webhooks/workers',
  'features/workspaces/lfs',
  'features/workspaces/repository',
  'features/workspaces/sessions',
  'gateway/in-flight',
  'gateway/python',
  'guarantees/no-blame',
  'guarantees/retention',
  'production/alerts',
  'production/catch-up',
  'production/connecting',
  'production/managed',
  'production/observability',
  'production/s3',
  'production/topologies',
  'setup/scripts',
  'testing/crashes',
  'transcript/providers',
  'upgrade/adapters',
  'upgrade/old-processes',
];

/** Counts tests over any number of runs. A step that fails outside any test counts as one failure. */
export class Tally {
  passed = 0;
  failed = 0;
  skipped = 0;

  fail(why) {
    console.error(`FAILED: ${why}`);
    this.failed++;
  }

  async vitest(args, env = {}) {
    const folder = mkdtempSync(join(tmpdir(), 'baton-report-'));
    process.once('exit', () => rmSync(folder, { recursive: true, force: true }));
    const report = join(folder, 'report.json');
    const shown = args.some((arg) => arg.startsWith('--reporter')) ? [] : ['--reporter=default'];
    const reporters = [...shown, '--reporter=json', `--outputFile.json=${report}`];
    const variables = { ...process.env, ...env };
    const leftOut = args.length === 0 && variables.BATON_TEST_SLOW !== '1' ? SLOW_FILES : [];
    const excluded = leftOut.map((name) => `--exclude=test/${name}.test.ts`);
    const code = await node([tool('vitest'), 'run', ...reporters, ...excluded, ...args], { env: variables });

    const failedBefore = this.failed;
    for (const file of existsSync(report) ? JSON.parse(readFileSync(report, 'utf8')).testResults : []) {
      const statuses = file.assertionResults.map(({ status }) => status);
      for (const status of statuses) this[status === 'passed' || status === 'failed' ? status : 'skipped']++;
      if (file.status === 'failed' && !statuses.includes('failed')) this.failed++;
    }
    if (code !== 0 && this.failed === failedBefore) this.fail(`vitest exited with ${code}`);
  }

  toString() {
    return `${this.passed} passed, ${this.failed} failed${this.skipped > 0 ? `, ${this.skipped} skipped` : ''}`;
  }

  /** Prints the last line and sets the exit code. */
  finish() {
    if (this.skipped > 0) console.log(`${this.skipped} skipped`);
    console.log(`${this.passed} passed, ${this.failed} failed`);
    process.exitCode = this.failed > 0 ? 1 : 0;
  }
}
