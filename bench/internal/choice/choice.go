// Package choice reads the lists of names that flags take, as people type them.
package choice

import (
	"fmt"
	"slices"
	"strings"
	"unicode"
)

// List names what can be chosen, for a flag's help or an error.
func List[T fmt.Stringer](all []T) string {
	var list strings.Builder
	for _, item := range all {
		list.WriteString(item.String() + ", ")
	}
	return list.String() + "or all"
}

// Parse returns the items that list names, once each and in its order.
func Parse[T fmt.Stringer](flagName, list string, all []T) (chosen []T, err error) {
	for name := range strings.FieldsFuncSeq(strings.ToLower(list), isSeparator) {
		if name != "all" && !Has(all, name) {
			return nil, fmt.Errorf("%s has no %q; choose from %s", flagName, name, List(all))
		}
		for _, item := range all {
			if (name == "all" || name == item.String()) && !Has(chosen, item.String()) {
				chosen = append(chosen, item)
			}
		}
	}
	if len(chosen) == 0 {
		return nil, fmt.Errorf("%s is empty; choose from %s", flagName, List(all))
	}
	return chosen, nil
}

func isSeparator(r rune) bool { return r == ',' || unicode.IsSpace(r) }

// Has reports whether one of the items has this name.
func Has[T fmt.Stringer](items []T, name string) bool {
	return slices.ContainsFunc(items, func(item T) bool { return item.String() == name })
}
