import { render } from 'preact';
import { App } from './shell/app.js';
import './styles/base.css';
import './styles/parts.css';
import './styles/shell.css';
import './styles/lists.css';
import './styles/session.css';
import './styles/conversation.css';

render(<App />, document.getElementById('app') as HTMLElement);
