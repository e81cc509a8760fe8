import { z } from 'zod';
import { linesOf, type PlanSection, parseSections } from './sections.js';

const text = z.string().optional();
const count = z.int().nonnegative().optional();

// The order of the keys is their order in the files.
export const planStateSchema = z.strictObject({
  status: text,
  activeTaskId: text,
  activeStepId: text,
  nextStepId: text,
  activeSectionId: text,
  nextSectionId: text,
  lastCompletedTaskId: text,
  lastCompletedSectionId: text,
  roundHint: count,
  planHash: text,
});

export const planCursorSchema = z.strictObject({
  cursorType: text,
  currentTaskId: text,
  currentTaskOrdinal: count,
  currentStepId: text,
  currentSectionId: text,
  nextTaskId: text,
  nextTaskOrdinal: count,
  nextSectionId: text,
  lastCompletedTaskId: text,
  lastCompletedSectionId: text,
  lastCompletedCheckpoint: text,
  roundHint: count,
  roundIdHint: text,
  suspensionHookPoint: text,
  toolCallBoundary: text,
  resumeNote: text,
});

/** How far a plan has come. The status `completed` marks every step done. */
export type PlanState = z.infer<typeof planStateSchema>;
/** Where in a plan to go on. */
export type PlanCursor = z.infer<typeof planCursorSchema>;

/** What is stored of a plan. */
export interface PlanParts {
  markdown: string;
  state?: PlanState;
  cursor?: PlanCursor;
  /** Whether the text has changed since the cursor was written. */
  cursorStale: boolean;
}

/** A plan's steps: its sections that carry a task or step id, or without any, those that have no subsections. */
export interface PlanProgress {
  done: number;
  total: number;
  steps: { id: string; heading: string; status: 'done' | 'current' | 'pending' }[];
}

/** A plan, with all that follows from it. */
export interface Plan extends PlanParts {
  sections: PlanSection[];
  /** The section to go on at. There is none when the plan is done, or no longer has the place that is named. */
  resume?: { section: PlanSection; text: string };
  progress: PlanProgress;
}

interface Place {
  section?: string;
  task?: string;
  step?: string;
}

const isNamed = ({ section, task, step }: Place): boolean => (section ?? task ?? step) !== undefined;

function locate(sections: PlanSection[], { section, task, step }: Place, edited: boolean): PlanSection | undefined {
  const anchoredAt = (...terms: (string | undefined)[]): PlanSection | undefined =>
    sections.find(({ anchorTerms }) => terms.every((term) => term !== undefined && anchorTerms.includes(term)));
  const byId = sections.find(({ id }) => id === section);
  const ofTask = anchoredAt(task);
  // Step ids may recur from task to task.
  const ofStep = sections.find(
    ({ lineStart, anchorTerms }) =>
      step !== undefined && lineStart >= (ofTask?.lineStart ?? 0) && anchorTerms.includes(step),
  );
  const byAnchor = ofTask && ofStep && !isWithin(sections, ofStep, ofTask) ? ofTask : (ofStep ?? ofTask);
  // An edit can pass a slug on to another section, while task and step ids move with their text.
  const idHolds = byId && (!edited || !byAnchor || isWithin(sections, byId, byAnchor));
  return idHolds ? byId : byAnchor;
}

/** The last line of a section's last subsection. */
function endOfSubsections(sections: PlanSection[], outer: PlanSection): number {
  const next = sections.find(({ lineStart, level }) => lineStart > outer.lineStart && level <= outer.level);
  return next ? next.lineStart - 1 : Infinity;
}

function isWithin(sections: PlanSection[], inner: PlanSection, outer: PlanSection): boolean {
  return inner.lineStart >= outer.lineStart && inner.lineStart <= endOfSubsections(sections, outer);
}

function stepsOf(sections: PlanSection[]): PlanSection[] {
  const anchored = sections.filter(({ heading, anchorTerms }) => anchorTerms.some((term) => term !== heading));
  return anchored.length > 0 ? anchored : sections.filter(({ id }, index) => sections[index + 1]?.parentId !== id);
}

/** The section to go on at, and the line above which all is done. */
function position(
  sections: PlanSection[],
  steps: PlanSection[],
  { state = {}, cursor = {}, cursorStale }: PlanParts,
): { current?: PlanSection; doneAbove: number } {
  if (state.status === 'completed') return { doneAbove: Infinity };
  const ahead = [
    { section: cursor.currentSectionId, task: cursor.currentTaskId, step: cursor.currentStepId },
    { section: cursor.nextSectionId, task: cursor.nextTaskId },
    { section: state.activeSectionId, task: state.activeTaskId, step: state.activeStepId },
    { section: state.nextSectionId, step: state.nextStepId },
  ].find(isNamed);
  const behind = [cursor, state]
    .map((part) => ({ section: part.lastCompletedSectionId, task: part.lastCompletedTaskId }))
    .find(isNamed);

  const current = ahead && locate(sections, ahead, cursorStale);
  if (current) return { current, doneAbove: current.lineStart };
  const last = behind && locate(sections, behind, cursorStale);
  const doneAbove = last ? endOfSubsections(sections, last) + 1 : 0;
  const lost = ahead !== undefined || (behind !== undefined && !last);
  return { current: lost ? undefined : steps.find(({ lineStart }) => lineStart >= doneAbove), doneAbove };
}

export async function describePlan(parts: PlanParts): Promise<Plan> {
  const sections = await parseSections(parts.markdown);
  const stepSections = stepsOf(sections);
  const { current, doneAbove } = position(sections, stepSections, parts);

  const underWay = new Set<string>();
  for (let each = current; each; each = sections.find(({ id }) => id === each?.parentId)) underWay.add(each.id);
  const steps = stepSections.map(({ id, heading, lineStart }): PlanProgress['steps'][number] => {
    if (underWay.has(id)) return { id, heading, status: 'current' };
    return { id, heading, status: lineStart < doneAbove ? 'done' : 'pending' };
  });
  const progress = { done: steps.filter(({ status }) => status === 'done').length, total: steps.length, steps };

  if (!current) return { ...parts, sections, progress };
  const lines = linesOf(parts.markdown).slice(current.lineStart, current.lineEnd + 1);
  return { ...parts, sections, progress, resume: { section: current, text: lines.join('\n').trimEnd() } };
}
