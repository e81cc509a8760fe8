import type { JSX } from 'preact';
import type { SessionInfo } from '../../../src/index.js';
import { sessionHref } from '../../data/router.js';
import { compact, count } from '../../parts/format.js';
import { Ago, Host, Nothing, StatusLabel, titleOf } from '../../parts/labels.js';
import { Table } from '../../parts/table.js';

const COLUMNS = ['Session', 'Status', 'Holder', 'Project', 'Model', '>Events', '>Tokens', '>Updated'];

export function SessionTable({ label, sessions }: { label: string; sessions: SessionInfo[] }): JSX.Element {
  return (
    <Table label={label} columns={COLUMNS}>
      {sessions.map((info) => (
        <tr key={info.id} class="linked">
          <td class="wide clip">
            <a class="strong" data-row href={sessionHref(info.id)}>
              {titleOf(info)}
            </a>
            {info.summary.title && <div class="mono faint clip">{info.id}</div>}
          </td>
          <td>
            <StatusLabel status={info.status} />
          </td>
          <td>
            <Host name={info.holder} />
          </td>
          <td class="clip dim">{info.project}</td>
          <td class="clip dim">{info.summary.model ?? <Nothing />}</td>
          <td class="number">{count(info.lastSeq)}</td>
          <td class="number">{info.summary.tokenTotal > 0 ? compact(info.summary.tokenTotal) : <Nothing />}</td>
          <td class="number dim age">
            <Ago time={info.updatedAt} />
          </td>
        </tr>
      ))}
    </Table>
  );
}
