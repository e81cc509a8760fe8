import type { ComponentChildren, JSX } from 'preact';
import { useLayoutEffect, useRef, useState } from 'preact/hooks';
import { refreshAll } from '../data/poll.js';
import { IconButton } from './icon.js';
import { Problem } from './states.js';

export type FormFields = Record<string, string | undefined>;

/** Takes a form's submission from the browser, and gives its fields. */
export function fieldsOfForm(event: SubmitEvent): FormFields {
  event.preventDefault();
  return Object.fromEntries(new FormData(event.target as HTMLFormElement, event.submitter)) as FormFields;
}

/** Runs what a form asks for, and keeps how that is going. */
export function useSubmit(act: (fields: FormFields) => Promise<unknown>): {
  busy: boolean;
  error?: Error;
  submit(event: SubmitEvent): void;
} {
  const [state, setState] = useState<{ busy: boolean; error?: Error }>({ busy: false });
  const submit = (event: SubmitEvent): void => {
    const fields = fieldsOfForm(event);
    if (state.busy) return;
    setState({ busy: true });
    act(fields)
      .then(
        () => setState({ busy: false }),
        (error: Error) => setState({ busy: false, error }),
      )
      .finally(refreshAll);
  };
  return { ...state, submit };
}

interface DialogProps {
  title: string;
  onClose(): void;
  children: ComponentChildren;
}

export function Dialog({ title, onClose, children }: DialogProps): JSX.Element {
  const dialog = useRef<HTMLDialogElement>(null);
  useLayoutEffect(() => dialog.current?.showModal(), []);
  return (
    <dialog ref={dialog} aria-label={title} onClose={onClose}>
      <h2>{title}</h2>
      {children}
      <IconButton name="cross" label="Close" onClick={() => dialog.current?.close()} />
    </dialog>
  );
}

/** A dialog that does one thing, and stays open with the reason if that fails. */
export function ActionDialog(
  props: DialogProps & { verb: string; danger?: boolean; act(fields: FormFields): Promise<unknown> },
): JSX.Element {
  const form = useRef<HTMLFormElement>(null);
  // Closed by the browser, it gives the focus back to where it was.
  const close = (): void => form.current?.closest('dialog')?.close();
  const { busy, error, submit } = useSubmit((fields) => props.act(fields).then(close));
  return (
    <Dialog title={props.title} onClose={props.onClose}>
      <form ref={form} onSubmit={submit}>
        {props.children}
        <Problem error={error} />
        <footer>
          <button type="button" class="button" onClick={close}>
            Back
          </button>
          <button type="submit" class={`button ${props.danger ? 'danger' : 'primary'}`} aria-disabled={busy}>
            {busy && <span class="spinner" />}
            {props.verb}
          </button>
        </footer>
      </form>
    </Dialog>
  );
}
