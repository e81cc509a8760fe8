import type { ComponentChildren, JSX } from 'preact';
import { useLayoutEffect, useRef } from 'preact/hooks';
import { notify } from '../data/notices.js';
import { type FormFields, useSubmit } from './action.js';
import { IconButton } from './icon.js';
import { Problem } from './states.js';

/** Within this time a second Enter belongs to the first, as the clicks of a double click do. */
const DOUBLE_PRESS_MS = 500;

let lastKey: KeyboardEvent | undefined;
addEventListener('keydown', (event) => {
  lastKey = event;
});

/**
 * Closed by the browser, a dialog gives the focus back to where it was. Its owner is told at once: the `close` event
 * comes a frame later, when the next key may have opened another dialog.
 */
function closeDialog(dialog: HTMLDialogElement | null | undefined, onClose: () => void): void {
  dialog?.close();
  onClose();
}

interface DialogProps {
  title: string;
  onClose(): void;
  children: ComponentChildren;
}

export function Dialog({ title, onClose, children }: DialogProps): JSX.Element {
  const dialog = useRef<HTMLDialogElement>(null);
  /** When Enter opened it, until anything has been done in it. */
  const enteredAt = useRef(lastKey?.key === 'Enter' ? lastKey.timeStamp : -Infinity);
  useLayoutEffect(() => dialog.current?.showModal(), []);
  const close = (): void => closeDialog(dialog.current, onClose);
  const noteUse = (): void => {
    enteredAt.current = -Infinity;
  };
  const ignoreSecondEnter = (event: KeyboardEvent): void => {
    if (event.key === 'Enter' && event.timeStamp - enteredAt.current < DOUBLE_PRESS_MS) event.preventDefault();
  };
  // The second half of the double click that opened it.
  const ignoreRepeat = (event: MouseEvent): void => {
    if (event.detail > 1 && (event.target as Element).closest('button')) {
      event.preventDefault();
      event.stopPropagation();
    }
  };
  return (
    <dialog
      ref={dialog}
      aria-label={title}
      class="overlay"
      onCancel={close}
      // A browser may close it without a `cancel` event.
      onClose={(event) => event.currentTarget.isConnected && onClose()}
      onClickCapture={ignoreRepeat}
      onKeyDown={ignoreSecondEnter}
      onInput={noteUse}
      onFocusOut={noteUse}
    >
      <h2>{title}</h2>
      {children}
      <IconButton name="cross" label="Close" onClick={close} />
    </dialog>
  );
}

interface ActionProps extends DialogProps {
  verb: string;
  danger?: boolean;
  /** Why it cannot be done at all. The dialog then says that, and has no form. */
  obstacle?: string;
  /** Something in the form rules it out for now. */
  disabled?: boolean;
  /** Resolves a sentence that says what was done. With `undoable`, it must stop and undo when `back` aborts. */
  act(fields: FormFields, back: AbortSignal): Promise<string>;
  undoable?: boolean;
}

/** A dialog that does one thing. It stays open with the reason if that fails, and otherwise leaves a notice. */
export function ActionDialog(props: ActionProps): JSX.Element {
  const { obstacle, disabled, undoable } = props;
  const form = useRef<HTMLFormElement>(null);
  const back = useRef(new AbortController()).current;
  const close = (): void => closeDialog(form.current?.closest('dialog'), props.onClose);
  const { busy, done, error, submit } = useSubmit((fields) => props.act(fields, back.signal));
  useLayoutEffect(() => {
    if (done === undefined) return;
    notify(done);
    close();
  }, [done]);
  useLayoutEffect(() => () => back.abort(), []);
  return (
    <Dialog title={props.title} onClose={props.onClose}>
      <form ref={form} onSubmit={submit}>
        {obstacle ? <p>{obstacle}</p> : props.children}
        <Problem error={error} />
        <footer>
          <button type="button" class="button" disabled={busy && !undoable} onClick={close}>
            Back
          </button>
          {!obstacle && (
            <button
              type="submit"
              class={`button ${props.danger ? 'danger' : 'primary'}`}
              disabled={disabled && !busy}
              aria-disabled={busy}
            >
              {busy && <span class="spinner" />}
              {props.verb}
            </button>
          )}
        </footer>
      </form>
    </Dialog>
  );
}
