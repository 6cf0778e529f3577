package capture

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/google/nftables"
	"github.com/google/nftables/userdata"
)

const (
	// The tables of a pod with a sidecar, of an ambient pod, and of that pod's node.
	sidecarTable, ambientTable, probesTable = "clew", "clew-ambient", "clew-probes"
	// sealChain holds one rule that nothing leads to. Its comment names the rules that every tracked
	// connection is known to have been through.
	sealChain = "seal"
	// elementsAtOnce keeps a list of elements within the 64 KiB of a netlink attribute.
	elementsAtOnce = 1024
)

func (f family) tableNamed(name string) *nftables.Table {
	return &nftables.Table{Name: name, Family: f.table}
}

// deleteTable adds to conn's batch what removes a table, if it is there. Deleting one that is not would fail the batch.
func deleteTable(conn *nftables.Conn, table *nftables.Table) { conn.DelTable(conn.AddTable(table)) }

// encode adds to conn's batch what puts rules in place.
func encode(conn *nftables.Conn, rulesets []ruleset) error {
	for _, r := range rulesets {
		if err := r.replace(conn); err != nil {
			return fmt.Errorf("encoding the rules: %w", err)
		}
	}
	return nil
}

// replace adds to conn's batch what puts the rules in place of the table that is there, if any is.
func (r ruleset) replace(conn *nftables.Conn) error {
	table := r.family.tableNamed(r.table)
	deleteTable(conn, table)
	conn.AddTable(table)
	for _, s := range r.sets {
		added := &nftables.Set{Table: table, Name: s.name, KeyType: s.keyType, Interval: s.interval, Concatenation: s.pairs}
		if err := conn.AddSet(added, nil); err != nil {
			return err
		}
		for elements := range slices.Chunk(s.elements, elementsAtOnce) {
			if err := conn.SetAddElements(added, elements); err != nil {
				return err
			}
		}
	}
	for _, c := range r.chains {
		added := &nftables.Chain{Table: table, Name: c.name}
		if c.hook != nil {
			added.Type, added.Hooknum, added.Priority = cmp.Or(c.kind, nftables.ChainTypeNAT), c.hook, cmp.Or(c.priority, nftables.ChainPriorityNATDest)
		}
		conn.AddChain(added)
		for _, rule := range c.rules {
			conn.AddRule(&nftables.Rule{Table: table, Chain: added, Exprs: rule})
		}
	}
	return nil
}

// seal stands for some rules.
type seal struct {
	table *nftables.Table
	// comment is a rule's, as the kernel keeps it.
	comment []byte
}

func sealOf(rulesets []ruleset) seal {
	digest := sha256.New()
	encoder := json.NewEncoder(digest)
	for _, r := range rulesets {
		// Plain data always encodes.
		for _, s := range r.sets {
			_ = encoder.Encode(s.elements)
		}
		for _, c := range r.chains {
			_ = encoder.Encode(c.rules)
		}
	}
	return seal{ipv4.tableNamed(rulesets[0].table), userdata.AppendString(nil, userdata.TypeComment, fmt.Sprintf("%x", digest.Sum(nil)))}
}

func (s seal) isSet(conn *nftables.Conn) bool {
	rules, err := conn.GetRules(s.table, &nftables.Chain{Name: sealChain})
	return err == nil && len(rules) == 1 && bytes.Equal(rules[0].UserData, s.comment)
}

// set adds the seal to conn's batch.
func (s seal) set(conn *nftables.Conn) {
	conn.AddRule(&nftables.Rule{Table: s.table, Chain: conn.AddChain(&nftables.Chain{Table: s.table, Name: sealChain}), Exprs: pass(), UserData: s.comment})
}
