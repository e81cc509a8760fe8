import type { JSX } from 'preact';
import { useContext, useState } from 'preact/hooks';
import type { ExportFormat, SessionInfo } from '../../../src/index.js';
import { api } from '../../data/api.js';
import { mayWrite, Viewer } from '../../data/context.js';
import { ActionDialog, type FormFields } from '../../parts/dialog.js';
import { Icon, type IconName } from '../../parts/icon.js';
import { Host, Segmented } from '../../parts/labels.js';

interface Props {
  /** As it was when the dialog opened: a handoff must fail if the session has changed hands since. */
  info: SessionInfo;
  onClose(): void;
}

function HandOff({ info: { id, holder, ownerVersion, status, question, lineage, turn }, onClose }: Props): JSX.Element {
  // An open question refuses a handoff. Only here does cancelling close it and end nothing else.
  const closable = status === 'awaiting_hitl' && !lineage && !turn ? question : undefined;
  const { me, fleet } = useContext(Viewer);
  const [kind = 'host', setKind] = useState<string>();
  const hosts = (fleet?.hosts ?? []).filter(({ host, concurrency }) => host !== holder && concurrency > 0);
  const known = { host: hosts.map(({ host }) => host), pool: hosts.flatMap(({ pools }) => pools) }[kind] ?? [];
  const act = async ({ name, note, force }: FormFields): Promise<unknown> => {
    const now = closable && (await api.info(id));
    if (now?.status === status && now.ownerVersion === ownerVersion && now.question?.id === closable?.id) {
      await api.cancel(id, `Handing off to ${name}`);
    }
    return api.handOff(id, {
      to: { [kind]: name },
      expectedOwnerVersion: ownerVersion,
      note: note || undefined,
      force: force ? true : undefined,
    });
  };
  return (
    <ActionDialog title="Hand off" verb="Hand off" act={act} onClose={onClose}>
      <p class="dim">
        <code>{id}</code>{' '}
        {kind === 'actor'
          ? 'gets a new actor at once, and the present one can no longer act on it.'
          : 'changes hands once a host takes it. If none does, it stays as it is.'}
      </p>
      <Segmented
        label="Kind of recipient"
        value={kind}
        options={[
          ['host', 'Host'],
          ['pool', 'Pool'],
          ['actor', 'Person'],
        ]}
        onChange={setKind}
      />
      <label class="field">
        Recipient
        <input key={kind} name="name" list="recipients" autocomplete="off" required autofocus />
      </label>
      <datalist id="recipients">
        {[...new Set(known)].map((name) => (
          <option key={name} value={name} />
        ))}
      </datalist>
      <label class="field">
        Note (optional)
        <input name="note" autocomplete="off" maxLength={4000} />
      </label>
      {closable && (
        <label class="check">
          <input type="checkbox" required />
          <span>Cancel its question first, as a handoff requires. It stays cancelled if the handoff fails.</span>
        </label>
      )}
      {holder !== null && (
        <label class="check">
          <input type="checkbox" name="force" required disabled={me.scope !== 'admin'} />
          <span>
            Take it from <Host name={holder} />, which is working on it.
            {me.scope !== 'admin' && ' That needs an admin token.'}
          </span>
        </label>
      )}
    </ActionDialog>
  );
}

function Cancel({ info: { id }, onClose }: Props): JSX.Element {
  return (
    <ActionDialog
      title="Cancel the session"
      verb="Cancel session"
      danger
      act={({ reason }) => api.cancel(id, reason || undefined)}
      onClose={onClose}
    >
      <p class="dim">
        This closes the question of <code>{id}</code> and aborts its run, and those of its unfinished sub-sessions. The
        log is kept.
      </p>
      <label class="field">
        Reason (optional)
        <input name="reason" autocomplete="off" maxLength={500} />
      </label>
    </ActionDialog>
  );
}

const FORMATS = {
  markdown: { extension: 'md', label: 'Markdown', use: 'to read or paste' },
  html: { extension: 'html', label: 'HTML', use: 'one page that needs nothing else' },
  text: { extension: 'txt', label: 'Text', use: 'for a terminal' },
  json: { extension: 'json', label: 'JSON', use: 'every record, with the session’s info' },
  jsonl: { extension: 'jsonl', label: 'JSON Lines', use: 'one event a line' },
} satisfies Partial<Record<ExportFormat, object>>;

function Export({ info: { id }, onClose }: Props): JSX.Element {
  const act = async (fields: FormFields): Promise<void> => {
    const format = fields.format as keyof typeof FORMATS;
    const file = await api.export(id, format, fields.redact !== undefined);
    // Without its own type, a browser cannot show the file as a page of this origin.
    const href = URL.createObjectURL(new Blob([file], { type: 'application/octet-stream' }));
    Object.assign(document.createElement('a'), { href, download: `${id}.${FORMATS[format].extension}` }).click();
    setTimeout(() => URL.revokeObjectURL(href), 60_000);
  };
  return (
    <ActionDialog title="Export" verb="Download" act={act} onClose={onClose}>
      <fieldset class="options" aria-label="Format">
        {Object.entries(FORMATS).map(([format, { label, use }]) => (
          <label key={format} class="check">
            <input type="radio" name="format" value={format} defaultChecked={format === 'markdown'} />
            {label} <span class="dim">{use}</span>
          </label>
        ))}
      </fieldset>
      <label class="check">
        <input type="checkbox" name="redact" /> Redact what looks like a secret
      </label>
    </ActionDialog>
  );
}

const ACTIONS: { label: string; icon: IconName; key: string; writes: boolean; Form(props: Props): JSX.Element }[] = [
  { label: 'Hand off', icon: 'handoff', key: 'h', writes: true, Form: HandOff },
  { label: 'Cancel', icon: 'stop', key: 'c', writes: true, Form: Cancel },
  { label: 'Export', icon: 'download', key: 'e', writes: false, Form: Export },
];

export function Actions({ info }: { info: SessionInfo }): JSX.Element {
  const readOnly = !mayWrite(useContext(Viewer).me);
  const [open, setOpen] = useState<{ Form(props: Props): JSX.Element; info: SessionInfo }>();
  return (
    <div class="actions">
      {ACTIONS.map(({ label, icon, key, writes, Form }) => (
        <button
          key={key}
          type="button"
          class="button"
          data-key={key}
          disabled={writes && readOnly}
          title={writes && readOnly ? 'This needs a write token' : `${label} (${key})`}
          onClick={() => setOpen({ Form, info })}
        >
          <Icon name={icon} /> {label}
        </button>
      ))}
      {open && <open.Form info={open.info} onClose={() => setOpen(undefined)} />}
    </div>
  );
}
