// What becomes of a request, in a headline and with each of its destinations.

import { h } from '../dom.js';
import { shareBar } from '../figures.js';
import { millis } from '../format.js';
import { icon } from '../icons.js';
import { chip, nodeLink } from '../parts.js';
import { store } from '../store.js';

const refusal = (status) => (status ? `with ${status}` : 'by closing the connection');

// Returns a severity, a title and a sentence.
function headline(answer) {
  const receivers = answer.destinations.flatMap((destination) => destination.workloads);
  const refusing = receivers.filter((receiver) => !receiver.allowed);
  const isDeadEnd = (destination) => destination.missing || (destination.workloads.length === 0 && !destination.addresses);
  switch (answer.outcome) {
    case 'reject': return ['error', `Refused ${refusal(answer.status)}`, 'It gets no further than the caller’s side.'];
    case 'redirect': return ['info', `Redirected with ${answer.status}`, ['To ', h('code', answer.location)]];
    case 'respond': return ['info', `Answered by the proxy with ${answer.status}`, answer.body && h('code', answer.body.slice(0, 200))];
    case 'passthrough': return ['info', 'Passed through', 'The mesh does not know this destination, so it goes to the address that was dialled.'];
  }
  const manner = [answer.protocol === 'http' ? ['It leaves the caller as ', h('code', answer.authority + answer.path)] : 'It leaves the caller as TCP', answer.timeoutSeconds > 0 && `, with a timeout of ${millis(1000 * answer.timeoutSeconds)}`];
  if (refusing.length > 0 && refusing.length === receivers.length) return ['error', `Refused by the receiver ${refusal(refusing[0].status)}`, manner];
  if (refusing.length > 0) return ['warning', 'Forwarded, but some receivers refuse it', manner];
  if (answer.destinations.some(isDeadEnd)) return ['warning', 'Forwarded, but not every share has a known receiver', manner];
  return ['check', 'Forwarded', manner];
}

function destinationRow({ host, port, subset, percent, workloads, addresses = [], missing, status: refusedWith, reason }) {
  const node = store.mesh.nodes.get(host);
  return h('li',
    shareBar(percent / 100),
    h('span', node ? nodeLink(node) : host, ' ', chip(`port ${port}`), ' ', subset && chip(subset, 'accent')),
    h('ul',
      workloads.map(({ name, mtls, allowed, status }) => h('li', icon('arrow'), h('span', name), ' ',
        chip([icon(mtls ? 'lock' : 'unlock'), mtls ? 'mutual TLS' : 'no mutual TLS'], !mtls && 'warn'), ' ', chip(allowed ? 'allowed' : `refused ${refusal(status)}`, allowed ? 'good' : 'bad'))),
      addresses.map((address) => h('li', icon('arrow'), address)),
      workloads.length + addresses.length === 0 && h('li', missing ? chip(reason ? `refused ${refusal(refusedWith)}: ${reason}` : 'no such destination', 'bad') : chip('no known workload', 'warn'))));
}

export function verdict(answer) {
  const [severity, title, sentence] = headline(answer);
  return h('section.card.verdict', { class: severity },
    h('header', h('span.tile', icon(severity)), h('div', h('h2', title), h('p.hint', sentence))),
    answer.destinations.length > 0 && h('ul.destinations', answer.destinations.map(destinationRow)));
}
