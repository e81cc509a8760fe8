import { execFile } from 'node:child_process';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import type { Project, Session } from 'agent-baton';
import { type Figure, inTurns, type Rig, repeat, startRig, timed } from './harness.js';

const ROUNDS = 7;
const CALLS = 200;
const VOCABULARY = 20_000;

/** Microseconds a call, of a small case and a large one in turn. */
async function compare<Subject>(
  [name, baseline]: [string, string],
  [large, small]: [Subject, Subject],
  atMost: number,
  call: (subject: Subject, index: number) => Promise<unknown>,
): Promise<Figure> {
  const round = (subject: Subject) => async (): Promise<number> => {
    const ms = await timed(async () => {
      for (let index = 0; index < CALLS; index++) await call(subject, index);
    });
    return (1000 * ms) / CALLS;
  };
  const samples = await inTurns(ROUNDS, { large: round(large), small: round(small) });
  return { name, unit: 'µs', samples: samples.large, baseline: { name: baseline, samples: samples.small }, atMost };
}

/** The plan and the todos come first, so that a reader who replayed would have the whole log to go through. */
async function sessionOf({ baton }: Rig, events: number): Promise<Session> {
  const session = await baton.create();
  const lease = await session.acquire();
  const markdown = Array.from({ length: 20 }, (_, n) => `## Step ${n}\n- task_id: T${n}\n\nDo the work.\n`).join('\n');
  const todos = [{ id: '1', content: 'Do the work', status: 'pending' as const }];
  await lease.plan.write({ markdown, cursor: { currentTaskId: 'T7' } }, { values: { todos } });
  const batch = Array.from({ length: 99 }, (_, n) => ({ type: 'note', text: `note ${n}` }));
  for (let count = 0; count < events; count += 100) await lease.append(batch, { values: { count } });
  await lease.release();
  return session;
}

/** Seeded texts whose nth most common word is n times as rare as the first, as in natural language. */
function zipfTexts(): (least: number, most: number) => string {
  let state = 1;
  const random = (): number => {
    state = (state * 48_271) % 2_147_483_647;
    return state / 2_147_483_647;
  };
  const word = (): string => `w${Math.floor(VOCABULARY ** random())}`;
  return (least, most) => Array.from({ length: least + Math.floor(random() * (most - least + 1)) }, word).join(' ');
}

async function searchFigure({ baton }: Rig): Promise<Figure> {
  const text = zipfTexts();
  const filled = async (count: number): Promise<Project> => {
    const project = baton.project(`of-${count}`);
    await repeat(count, () => project.memory.add({ text: text(8, 32), tags: [text(1, 1)] }));
    return project;
  };
  const projects: [Project, Project] = [await filled(10_000), await filled(1_000)];
  const queries = Array.from({ length: CALLS }, () => text(1, 6));
  return compare(['Search of 10,000 memories', 'of 1,000'], projects, 3, (project, n) =>
    project.memory.search(queries[n] as string),
  );
}

async function attachmentFigure({ settings }: Rig): Promise<Figure> {
  const program = fileURLToPath(new URL('processes/attachment.mjs', import.meta.url));
  const samples: number[] = [];
  for (let round = 0; round < 3; round++) {
    samples.push(Number((await promisify(execFile)(process.execPath, [program, JSON.stringify(settings)])).stdout));
  }
  return { name: 'Peak memory, 200 MB attachment in and out', unit: 'MB', samples, atMost: 150 };
}

export default async function (): Promise<Figure[]> {
  const rig = await startRig();
  const sessions: [Session, Session] = [await sessionOf(rig, 100_000), await sessionOf(rig, 1_000)];
  return [
    await compare(['get() after 100,000 events', 'after 1,000'], sessions, 1.5, (session) => session.get('todos')),
    await compare(['plan() after 100,000 events', 'after 1,000'], sessions, 1.5, (session) => session.plan()),
    await searchFigure(rig),
    await attachmentFigure(rig),
  ];
}
