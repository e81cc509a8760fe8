import type { ComponentChildren, JSX } from 'preact';

/** A column whose name begins with `>` is set to the right. */
export function Table(props: { label: string; columns: string[]; children: ComponentChildren }): JSX.Element {
  return (
    <div class="table">
      <table aria-label={props.label}>
        <thead>
          <tr>
            {props.columns.map((name) => (
              <th key={name} class={name.startsWith('>') ? 'number' : undefined}>
                {name.replace('>', '')}
              </th>
            ))}
          </tr>
        </thead>
        <tbody>{props.children}</tbody>
      </table>
    </div>
  );
}
