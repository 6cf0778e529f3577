// One service: its traffic, workloads, routes, policies and findings.

import { Latest } from '../api.js';
import { h, patch } from '../dom.js';
import { callTable, figureCells, figureColumns, shareBar, trafficStats } from '../figures.js';
import { none, objectName } from '../format.js';
import { tapLink } from '../graph/panel.js';
import { icon } from '../icons.js';
import { placeButton } from '../listing.js';
import { shortName, urlOf } from '../mesh.js';
import { card, chip, empty, hint, notice, runAdvice, table, tile } from '../parts.js';
import { link, serviceLink } from '../router.js';
import { store } from '../store.js';
import { findingList } from './findings.js';

export function servicePage(root, host) {
  const detail = new Latest(update);

  function update() {
    const { mesh, traffic, status } = store;
    detail.ask(status.edition, '/api/service', { host });
    const node = mesh.nodes.get(host);
    if (detail.error) {
      patch(root, empty('unknown', 'This service cannot be shown', hint(detail.error.message), h('a.button', { href: '/services' }, 'See all services')));
    } else if (detail.value && node?.host) {
      patch(root,
        heading(node, detail.value),
        status.running ? h('dl.stats', trafficStats(traffic.of(node), traffic.trend(node))) : notice('info', 'These are files alone, so there is no traffic.', runAdvice()),
        node.findings.length > 0 && card('Findings', findingList(node.findings, { withServices: false })),
        h('div.pair', { 'data-key': 'calls' }, calls('Called by', traffic.callers(node), 'from'), calls('Calls', traffic.callees(node), 'to')),
        workloads(node),
        h('div.pair', { 'data-key': 'rules' }, routes(node, detail.value), policies(node, detail.value)));
    }
  }

  return { title: store.mesh.nodes.get(host)?.name ?? 'Service', update };
}

function heading(node, detail) {
  const caller = store.traffic.callers(node).flatMap((call) => (call.from.role === 'gateway' ? [] : call.from.workloads))[0];
  const question = node.role === 'gateway' ? { from: node.workloads[0] } : { from: caller, url: urlOf(node) };
  return h('header.heading',
    tile(node),
    h('div',
      h('p.crumbs', h('a', { href: '/services' }, 'Services'), ' / ', h('a', { href: link('/services', { ns: node.namespace }) }, node.namespace)),
      h('h1', node.name),
      h('p.facts', h('code', node.host), node.ports.map((port) => chip([port.number, port.protocol].filter(Boolean).join(' '))), detail.place && placeButton(detail.place))),
    h('div.actions',
      h('a.button', { href: link('/', { focus: node.id }) }, icon('graph'), 'Graph'),
      store.status.running && h('a.button', { href: tapLink(node) }, icon('tap'), 'Tap'),
      h('a.button', { href: link('/explain', question) }, icon('explain'), 'Explain')));
}

function calls(title, list, end) {
  if (list.length > 0) return card(title, callTable(title, list, { [end]: 'Service' }, store.status.running ? ['Rate', 'Errors', 'Refused', 'p99', 'mTLS'] : []));
  return card(title, hint(store.status.running ? 'No call has been seen since this page was opened.' : 'No route or policy names such a call.'));
}

function workloads(node) {
  const { mesh, traffic, status } = store;
  if (node.workloads.length === 0) {
    return card('Workloads', hint(node.role === 'external' ? 'It is outside the mesh, and no workload stands behind it.' : 'No workload stands behind it. Check that its selector fits the labels of some pods.'));
  }
  const received = traffic.byWorkload(node);
  const names = status.running ? ['Rate', 'Errors', 'p99'] : [];
  return card('Workloads', table('Workloads', ['Name', 'Proxy', 'Identity', ...(status.cluster ? ['Ready'] : []), ...(status.running ? ['Share'] : []), ...figureColumns(names)],
    node.workloads.map((id) => {
      const { proxy, version, identity, pods, ready = 0 } = mesh.workloads.get(id);
      const figures = received.get(id);
      return h('tr', { 'data-key': id },
        h('th', { scope: 'row' }, shortName(id), ' ', version && chip(version)),
        h('td', proxy === 'none' ? chip('no sidecar', 'warn') : proxy),
        h('td.quiet', identity ? h('code', identity) : none),
        status.cluster && h('td', { class: ready < pods && 'warn' }, pods ? `${ready} of ${pods}` : none),
        status.running && h('td', figures ? shareBar(figures.perSecond / traffic.of(node).perSecond) : none),
        figureCells(figures, names));
    })));
}

function resource(place, lead, ...body) {
  return h('article.resource', h('h3', lead, h('span', objectName(place)), ' ', h('small', place.kind), placeButton(place)), body);
}

const rule = (place, ...body) => h('li', h('div', body), placeButton(place));

function routes(node, { servers = [], routes: list = [], destinationRules = [] }) {
  const nameOf = (host) => store.mesh.nodes.get(host)?.name ?? host;
  const target = ({ host, subset, percent, refused }) => h('p.target', icon('arrow'),
    h('span', store.mesh.nodes.get(host)?.host && host !== node.host ? h('a', { href: serviceLink(host) }, nameOf(host)) : nameOf(host), ' ', subset && chip(subset, 'accent'), refused && chip(`refused: ${refused}`, 'bad')),
    shareBar(percent / 100));
  const routeRule = ({ place, name, when, targets = [], notes = [] }, isLater) => rule(place,
    h('p', name && [h('b', name), ' '], when ? ['when ', when.map((text, j) => [j > 0 && ' or ', h('code', text)])] : (isLater ? 'for all the rest' : 'for everything')),
    targets.map(target),
    notes.length > 0 && h('p.facts', notes.map((note) => chip(note))));
  return card('Routes',
    servers.map(({ place, port, protocol, hosts }) => resource(place, '', hint(`Takes ${protocol} on port ${port} for ${hosts.map((host) => (host === '*' ? 'any host' : host)).join(', ')}.`))),
    list.length === 0 && hint('No route names it, so its traffic goes straight to it.'),
    list.map(({ place, hosts, gateways, byPrecedence, rules = [] }) => resource(place, '',
      gateways.length === 0 ? hint('It is attached to nothing, so it gets no traffic.') : hint(`For ${hosts.map((host) => (host === '*' ? 'any host' : nameOf(host))).join(', ')}, at ${gateways.map((name) => (name === 'mesh' ? 'sidecars' : `the gateway ${name}`)).join(' and ')}.`,
        byPrecedence && rules.length > 1 && ' The closest match wins, wherever it stands.'),
      h('ol.rules', rules.map((one, i) => routeRule(one, i > 0))))),
    destinationRules.map(({ place, subsets = [] }) => resource(place, '', h('ul.rules', subsets.map((subset) => rule(subset.place,
      h('p', chip(subset.name, 'accent'), ' ', subset.labels && h('code', subset.labels), ' ',
        subset.workloads ? `has ${subset.workloads.map(shortName).join(', ')}` : node.role !== 'external' && chip('has no workload', 'warn'))))))));
}

const effectTones = { DENY: 'bad', ALLOW: 'good', STRICT: 'good', PERMISSIVE: 'warn', DISABLE: 'warn' };

function policies(node, { policies: list = [] }) {
  const ofKind = (kind) => list.filter((policy) => policy.place.kind === kind);
  const takesBoth = node.workloads.some((id) => ['sidecar', 'ambient'].includes(store.mesh.workloads.get(id).proxy));
  const scope = ({ waypoint, workloads: bound }) => {
    if (waypoint) return ` At the waypoint ${objectName(waypoint.place)}, for calls from ambient pods${waypoint.forGateways ? ' and gateways' : ''}.`;
    return bound.length < node.workloads.length && ` Only at ${bound.map(shortName).join(', ')}.`;
  };
  const authorizations = ofKind('AuthorizationPolicy');
  const unbound = node.hasProxy ? 'No AuthorizationPolicy binds it, so any caller is let in.' : 'No proxy stands before it, so no policy binds it.';
  return card('Policies',
    list.map((policy) => resource(policy.place, chip(policy.effect, effectTones[policy.effect] ?? 'accent'),
      (policy.note || scope(policy)) && hint(policy.note, scope(policy)),
      policy.rules && h('ul.rules', policy.rules.map((one) => rule(one.place, h('p', h('code', one.text))))))),
    takesBoth && ofKind('PeerAuthentication').length === 0 && hint('No PeerAuthentication binds it, so it takes plain text as well as mutual TLS.'),
    authorizations.every((policy) => policy.waypoint) && hint(authorizations.length === 0 ? unbound : 'Any caller that does not come by the waypoint is let in.'));
}
