package firewall

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
)

// listing is a table as `nft --json` prints it; libnftables-json(5) has the schema.
type listing struct {
	Nftables []struct {
		Chain *struct{ Name, Type, Hook, Policy string }
		Rule  *struct {
			Chain string
			Expr  []statement
		}
		Set, Map *struct {
			Name string
			Elem []json.RawMessage
		}
	}
}

// statement has one key, which is its kind.
type statement map[string]json.RawMessage

// selector is the left side of a match.
type selector struct {
	Meta, CT *struct{ Key, Dir string }
	Payload  *struct{ Protocol, Field string }
	Fib      *struct {
		Result string
		Flags  json.RawMessage
	}
}

var (
	metaFields    = map[string]field{"iif": inLink, "iifname": inLink, "oif": outLink, "oifname": outLink, "nfproto": ipFamily, "protocol": ipFamily, "l4proto": transport}
	payloadFields = map[string]field{"saddr": source, "daddr": destination, "sport": sourcePort, "dport": destinationPort, "protocol": transport, "nexthdr": transport}
	verdicts      = map[string]action{"accept": accept, "drop": drop, "reject": drop, "return": leave, "jump": jump, "goto": goTo}
	familyNames   = map[string]string{"ipv4": "ip", "ipv6": "ip6"}
)

// sets are a table's named sets and maps, by their names with @.
type sets map[string][]json.RawMessage

func parseListing(family, name string, encoded []byte) (table, error) {
	t := table{program: "nft", family: family, name: name, chains: map[string]*chain{}}
	var listed listing
	if err := json.Unmarshal(encoded, &listed); err != nil {
		return t, fmt.Errorf("reading nft's listing of the table %s: %w", name, err)
	}
	named := sets{}
	for _, item := range listed.Nftables {
		switch {
		case item.Chain != nil && item.Chain.Type == "filter":
			t.chains[item.Chain.Name] = &chain{hook: item.Chain.Hook, drops: item.Chain.Policy == "drop"}
		case item.Chain != nil:
			t.chains[item.Chain.Name] = &chain{}
		case item.Set != nil:
			named["@"+item.Set.Name] = item.Set.Elem
		case item.Map != nil:
			named["@"+item.Map.Name] = item.Map.Elem
		}
	}
	for _, item := range listed.Nftables {
		if item.Rule != nil && t.chains[item.Rule.Chain] != nil {
			c := t.chains[item.Rule.Chain]
			c.rules = append(c.rules, named.parseRule(item.Rule.Expr, nil)...)
		}
	}
	return t, nil
}

// parseRule returns one rule, or one for each element of a verdict map.
func (s sets) parseRule(statements []statement, conditions []condition) (rules []rule) {
	for _, each := range statements {
		for kind, body := range each {
			var parts struct {
				Op, Target  string
				Left, Key   json.RawMessage
				Right, Data json.RawMessage
				Inv         bool
			}
			_ = json.Unmarshal(body, &parts)
			switch action, decides := verdicts[kind]; {
			case decides:
				return []rule{{conditions, action, parts.Target}}
			case kind == "match" && slices.Contains([]string{"==", "!=", "in"}, parts.Op):
				conditions = append(conditions, s.parseMatch(parts.Left, parts.Right, parts.Op == "!=")...)
			case kind == "match", kind == "xt", kind == "limit" && parts.Inv, kind == "ct count", kind == "quota", kind == "meter", kind == "set":
				conditions = append(conditions, condition{field: unreadable})
			case kind == "vmap":
				for _, element := range s.elements(parts.Data) {
					var pair [2]json.RawMessage
					var verdict statement
					if json.Unmarshal(element, &pair) == nil && json.Unmarshal(pair[1], &verdict) == nil {
						rules = append(rules, s.parseRule([]statement{verdict}, slices.Concat(conditions, s.parseMatch(parts.Key, pair[0], false)))...)
					}
				}
				return rules
			}
		}
	}
	return nil
}

func (s sets) parseMatch(left, right json.RawMessage, negated bool) (conditions []condition) {
	var of selector
	_ = json.Unmarshal(left, &of)
	c := condition{negated: negated}
	switch {
	case of.Meta != nil:
		c.field = metaFields[of.Meta.Key]
	case of.CT != nil && (of.CT.Key == "state" || of.CT.Key == "status"):
		c.field = state
	case of.Fib != nil && of.Fib.Result == "type" && !strings.Contains(string(of.Fib.Flags), "saddr"):
		c.field = destinationType
	case of.Payload != nil:
		// A header's field is also a condition on the packet having that header.
		switch c.field = payloadFields[of.Payload.Field]; of.Payload.Protocol {
		case "ip", "ip6":
			conditions = append(conditions, condition{field: ipFamily, values: []string{of.Payload.Protocol}})
		case "th", "":
		case "ether", "vlan":
			c.field = unreadable
		default:
			conditions = append(conditions, condition{field: transport, values: []string{of.Payload.Protocol}})
		}
	}
	for _, element := range s.elements(right) {
		value := valueOf(element)
		if c.field == ipFamily && familyNames[value] != "" {
			value = familyNames[value]
		}
		c.values = append(c.values, value)
	}
	return append(conditions, c)
}

// elements takes a set, a set's name, a list of flags or a single value.
func (s sets) elements(encoded json.RawMessage) []json.RawMessage {
	var list []json.RawMessage
	var anonymous struct{ Set json.RawMessage }
	if elements, named := s[valueOf(encoded)]; named {
		return elements
	}
	if json.Unmarshal(encoded, &anonymous) == nil && anonymous.Set != nil {
		encoded = anonymous.Set
	}
	if json.Unmarshal(encoded, &list) == nil {
		return list
	}
	return []json.RawMessage{encoded}
}

// valueOf writes a value as nft's own syntax has it.
func valueOf(encoded json.RawMessage) string {
	var text string
	var compound struct {
		Prefix *struct {
			Addr string
			Len  int
		}
		Range []json.RawMessage
		Elem  *struct{ Val json.RawMessage }
	}
	_ = json.Unmarshal(encoded, &compound)
	switch {
	case json.Unmarshal(encoded, &text) == nil:
		return text
	case compound.Prefix != nil:
		return fmt.Sprintf("%s/%d", compound.Prefix.Addr, compound.Prefix.Len)
	case len(compound.Range) == 2:
		return valueOf(compound.Range[0]) + "-" + valueOf(compound.Range[1])
	case compound.Elem != nil:
		return valueOf(compound.Elem.Val)
	}
	return string(encoded)
}
