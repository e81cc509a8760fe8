// Apart from the schemas, so that the command line's help loads none of them.
export const MEMORY_SCOPES = ['project-agents', 'project-memory', 'user-memory'] as const;
export const MEMORY_TYPES = ['fact', 'decision', 'convention', 'preference', 'reference', 'anti-pattern'] as const;
export const MEMORY_PRIORITIES = ['low', 'medium', 'high', 'critical'] as const;
export const GOAL_STATUSES = ['active', 'paused', 'completed', 'abandoned'] as const;
export const ATTEMPT_OUTCOMES = ['succeeded', 'partial', 'failed'] as const;
