import { z } from 'zod';

/** When a project's idle sessions leave Redis, and when they are deleted. Without an age, never. */
export interface RetentionPolicy {
  /** Idle time after which a session is moved out of Redis. */
  coldAfterMs?: number;
  /** Idle time after which a session is deleted, with its tree. */
  deleteAfterMs?: number;
  /** Time after which a finished sub-session is archived. */
  archiveSubSessionsAfterMs?: number;
  /** The most finished sub-sessions that stay unarchived. The oldest go first. */
  maxFinishedSubSessions?: number;
}

/** The rules that a project's sessions share. */
export interface ProjectSettings {
  /** How deep sub-sessions may nest. A root is 0. */
  maxDelegationDepth: number;
  /** How many unfinished children a session may have. */
  maxDelegationWidth: number;
  /** How long a chain of interventions may be. */
  maxInterventionDepth: number;
  /** Whether deliverables are visible to the whole project, and not only within their tree. */
  sharedDeliverables: boolean;
  /** Where approved work goes: to a branch of its own, or onto the main branch. */
  publishTo: 'branch' | 'main';
  retention: RetentionPolicy;
}

/** What is left out stays as it is. In `retention`, null removes a rule, or all of them. */
export type SettingsChange = Partial<Omit<ProjectSettings, 'retention'>> & {
  retention?: { [Rule in keyof RetentionPolicy]?: number | null } | null;
};

export const DEFAULT_SETTINGS: ProjectSettings = {
  maxDelegationDepth: 4,
  maxDelegationWidth: 8,
  maxInterventionDepth: 10,
  sharedDeliverables: false,
  publishTo: 'branch',
  retention: {},
};

const count = z.int().nonnegative();

export const settingsChangeSchema: z.ZodType<SettingsChange> = z
  .strictObject({
    maxDelegationDepth: count,
    maxDelegationWidth: count.max(1_000),
    maxInterventionDepth: count,
    sharedDeliverables: z.boolean(),
    publishTo: z.enum(['branch', 'main']),
    retention: z
      .strictObject({
        coldAfterMs: count.nullish(),
        deleteAfterMs: count.nullish(),
        archiveSubSessionsAfterMs: count.nullish(),
        maxFinishedSubSessions: count.nullish(),
      })
      .nullable(),
  })
  .partial();

export function changeSettings(settings: ProjectSettings, { retention, ...rest }: SettingsChange): ProjectSettings {
  const given = (fields: object): [string, unknown][] =>
    Object.entries(fields).filter(([, value]) => value !== undefined);
  const rules = retention === null ? {} : { ...settings.retention, ...Object.fromEntries(given(retention ?? {})) };
  return {
    ...settings,
    ...Object.fromEntries(given(rest)),
    retention: Object.fromEntries(Object.entries(rules).filter(([, value]) => value !== null)),
  };
}
