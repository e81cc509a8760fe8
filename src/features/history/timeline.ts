import { isEvent, type SessionRecord } from '../../model/events.js';
import { BatonError } from '../../util/errors.js';
import { stringOf } from '../../util/objects.js';
import { invalid } from '../../util/validate.js';

/** A point that a session can be rewound to. */
export interface Checkpoint {
  index: number;
  preview: string;
  ts: string;
  seq: number;
  /** The file changes recorded between it and the next checkpoint. */
  fileCount: number;
}

/** A checkpoint or the start, or a number of prompts whose work is to be undone. */
export type RewindTarget = { to: number | 'start' } | { prompts: number };

export interface RewindPlan {
  /** -1 for the start. */
  toPromptIndex: number;
  keepThroughSeq: number;
  /** The file snapshots to undo, oldest first. */
  snapshotSeqs: number[];
}

/** Folds a whole log into the checkpoints and file snapshots that no rewind has undone. It keeps no content. */
export class Timeline {
  private readonly live: Checkpoint[] = [];
  private readonly snapshotSeqs: number[] = [];
  /** Whether the last checkpoint was rewound to, with no work since. */
  private atCheckpoint = false;

  add({ seq, ts, event }: SessionRecord): void {
    if (event.type === 'llm_response' || event.type === 'checkpoint' || event.type === 'file_snapshot') {
      this.atCheckpoint = false;
    }
    if (isEvent(event, 'checkpoint')) {
      const { promptIndex: index, promptPreview: preview } = event;
      this.live.push({ index, preview: preview ?? '', ts: stringOf(event.ts) ?? ts, seq, fileCount: 0 });
    } else if (isEvent(event, 'file_snapshot')) {
      this.snapshotSeqs.push(seq);
      const current = this.live.at(-1);
      if (current) current.fileCount += event.files.length;
    } else if (isEvent(event, 'rewound')) this.rewind(event.toPromptIndex);
  }

  /** Oldest first, without those that a rewind undid. */
  checkpoints(): Checkpoint[] {
    return this.live.map((checkpoint) => ({ ...checkpoint }));
  }

  plan(target: RewindTarget): RewindPlan {
    const checkpoint = 'prompts' in target ? this.back(target.prompts) : this.find(target.to);
    const keepThroughSeq = checkpoint?.seq ?? 0;
    const snapshotSeqs = this.snapshotSeqs.filter((seq) => seq > keepThroughSeq);
    return { toPromptIndex: checkpoint?.index ?? -1, keepThroughSeq, snapshotSeqs };
  }

  private find(index: number | 'start'): Checkpoint | undefined {
    if (index === 'start') return undefined;
    if (typeof index !== 'number') throw invalid('to', "expected a checkpoint's index, or 'start'");
    const checkpoint = this.live.findLast((each) => each.index === index);
    if (checkpoint) return checkpoint;
    const latest = this.live.slice(-10).map((each) => each.index);
    const others = latest.length > 0 ? `The latest are ${latest.join(', ')}.` : 'The session has none.';
    throw new BatonError('NOT_FOUND', `There is no checkpoint ${index}. ${others}`);
  }

  /** A prompt whose work is undone already does not count, so going back by one again goes further. */
  private back(prompts: number): Checkpoint | undefined {
    if (!Number.isInteger(prompts) || prompts < 1) throw invalid('prompts', 'expected a whole number from 1');
    return this.live.at(-prompts - (this.atCheckpoint ? 1 : 0));
  }

  private rewind(index: number): void {
    const position = this.live.findLastIndex((checkpoint) => checkpoint.index === index);
    if (position < 0 && index >= 0) return;
    const target = this.live[position];
    const after = target?.seq ?? 0;
    if (target) target.fileCount = 0;
    this.live.length = position + 1;
    this.snapshotSeqs.length = this.snapshotSeqs.findLastIndex((each) => each < after) + 1;
    this.atCheckpoint = true;
  }
}
