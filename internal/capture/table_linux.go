package capture

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/google/nftables"
	"github.com/google/nftables/userdata"
)

const (
	tableName = "clew"
	// sealChain holds one rule that nothing leads to. Its comment names the rules that every tracked
	// connection is known to have been through.
	sealChain = "seal"
	// elementsAtOnce keeps a list of elements within the 64 KiB of a netlink attribute.
	elementsAtOnce = 1024
)

func (f family) clewTable() *nftables.Table { return &nftables.Table{Name: tableName, Family: f.table} }

// replace adds to conn's batch what puts the rules in place of the table that is there, if any is.
func (r ruleset) replace(conn *nftables.Conn) error {
	table := r.family.clewTable()
	conn.DelTable(conn.AddTable(table)) // deleting a table that is not there would fail the batch
	conn.AddTable(table)
	for _, s := range r.sets {
		added := &nftables.Set{Table: table, Name: s.name, KeyType: s.keyType, Interval: s.interval}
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
			added.Type, added.Hooknum, added.Priority = nftables.ChainTypeNAT, c.hook, nftables.ChainPriorityNATDest
		}
		conn.AddChain(added)
		for _, rule := range c.rules {
			conn.AddRule(&nftables.Rule{Table: table, Chain: added, Exprs: rule})
		}
	}
	return nil
}

// seal stands for some rules. It is a rule's comment, as the kernel keeps it.
type seal []byte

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
	return userdata.AppendString(nil, userdata.TypeComment, fmt.Sprintf("%x", digest.Sum(nil)))
}

func (s seal) isSet(conn *nftables.Conn) bool {
	rules, err := conn.GetRules(ipv4.clewTable(), &nftables.Chain{Name: sealChain})
	return err == nil && len(rules) == 1 && bytes.Equal(rules[0].UserData, s)
}

// set adds the seal to conn's batch.
func (s seal) set(conn *nftables.Conn) {
	table := ipv4.clewTable()
	conn.AddRule(&nftables.Rule{Table: table, Chain: conn.AddChain(&nftables.Chain{Table: table, Name: sealChain}), Exprs: pass(), UserData: s})
}
