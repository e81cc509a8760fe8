export type { S3Options } from './archive/s3.js';
export type { Actor } from './model/actor.js';
export type { CoderContract, CoderEvent, CoderRecord } from './model/coder.js';
export { BatonError, type ErrorCode } from './model/errors.js';
export {
  type Content,
  type ContentBlock,
  type FileChange,
  isEvent,
  type KnownEvent,
  type NewEvent,
  type SessionEvent,
  type SessionRecord,
} from './model/events.js';
export type {
  DeliverableRef,
  Lineage,
  Question,
  SessionInfo,
  Status,
  SubSessionStatus,
  Summary,
} from './model/info.js';
export type { Lifecycle } from './model/lifecycle.js';
export { isOwnEvent, type OwnEvent } from './model/own-events.js';
export type { Deliverable, Report } from './model/report.js';
export type { ProjectSettings, RetentionPolicy, SettingsChange } from './model/settings.js';
export type { DirectorState, QueuedPrompt, Task, Todo } from './model/working-state.js';
export { type Baton, connect, type Handler, type ImportOptions } from './sessions/baton.js';
export type { ArchiverLag, HostInfo, WaitingOffer } from './sessions/fleet.js';
export type { Lease, LeaseAppendOptions } from './sessions/lease.js';
export type { CreateOptions } from './sessions/log/create.js';
export type { ListOptions, SessionFilter, SessionPage } from './sessions/log/list.js';
export type { ReadOptions } from './sessions/log/read.js';
export type { Appended, AppendOptions, SendOptions } from './sessions/log/write.js';
export type { ConnectOptions, WriteOptions } from './sessions/options.js';
export type { AcquireOptions } from './sessions/ownership/acquire.js';
export type { ClaimOptions } from './sessions/ownership/detached.js';
export type { Preparation } from './sessions/ownership/handoff.js';
export type { BroadcastOptions, HandedOff, HandoffOptions, Recipient } from './sessions/ownership/recipients.js';
export type { Offer, ServeOptions, Server } from './sessions/ownership/server.js';
export type { Project } from './sessions/project/project.js';
export type { ProjectGoal, ProjectMemory, ProjectPrompts } from './sessions/project/shared.js';
export type { ProjectImportOptions } from './sessions/project/transfer.js';
export type { AnnotateOptions } from './sessions/resume/annotations.js';
export type { ExportOptions } from './sessions/resume/export.js';
export type { ForkOptions } from './sessions/resume/fork.js';
export type { CheckpointOptions, RewindOptions, Rewound } from './sessions/resume/rewind.js';
export type { SearchHit, SearchOptions } from './sessions/resume/search.js';
export type { StepOptions } from './sessions/resume/steps.js';
export type { Session } from './sessions/session.js';
export type { Attachment, AttachmentSelector, AttachmentSource, AttachOptions } from './sessions/state/attachments.js';
export type { PlanChange, PlanWriteOptions, PlanWriter } from './sessions/state/plan.js';
export type { TransitionOptions } from './sessions/tree/lifecycle.js';
export type { AskOptions, CancelOptions } from './sessions/tree/questions.js';
export type { RunOptions, WorkContext } from './sessions/tree/runs.js';
export type { SpawnOptions } from './sessions/tree/spawn.js';
export type { SessionTree } from './sessions/tree/tree.js';
export type { Branch } from './sessions/upkeep/branches.js';
export type { Problem, Verified } from './sessions/upkeep/verify.js';
export type { Coder } from './sessions/workspace/coder.js';
export { sweepWorkspaces } from './sessions/workspace/index.js';
export type { Merged } from './sessions/workspace/merge-back.js';
export type { WorkspaceOptions } from './sessions/workspace/open.js';
export type { Swept } from './sessions/workspace/sweep.js';
export type { Workspace } from './sessions/workspace/workspace.js';
export type { Durability } from './store/durability.js';
export type { Annotation } from './transcript/annotations.js';
export type { AuditEntry } from './transcript/audit.js';
export type { Checkpoint } from './transcript/checkpoints.js';
export type { ExportFormat } from './transcript/export/index.js';
export type {
  AnthropicMessage,
  MessageFormat,
  MessageOptions,
  Messages,
  OpenAIMessage,
  Recovery,
  Repair,
} from './transcript/messages.js';
export type { Plan, PlanCursor, PlanProgress, PlanState } from './transcript/plan/plan.js';
export type { PlanSection } from './transcript/plan/sections.js';
export type { ProjectChange } from './transcript/project/diff.js';
export type { Goal, GoalAttempt, GoalChange } from './transcript/project/goal.js';
export type { Memory, MemoryFilter, MemorySelector, NewMemory } from './transcript/project/memory.js';
export type { NewPrompt, Prompt } from './transcript/project/prompts.js';
export type { RedactOptions } from './transcript/redact.js';
export type { PublishResult } from './workspace/publish.js';
export type { RepositoryOptions } from './workspace/repository.js';
export type { WorkspaceState } from './workspace/state.js';
export type { PublishOptions, WorkspaceStatus } from './workspace/worktree.js';
