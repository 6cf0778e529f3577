package validate

import (
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"
	networking "istio.io/api/networking/v1alpha3"

	"github.com/clewmesh/clew/internal/config"
	"github.com/clewmesh/clew/internal/format"
)

// IsAuthority reports whether an edit of the header is one of the request's authority.
func IsAuthority(name string) bool {
	return strings.EqualFold(name, "host") || strings.EqualFold(name, ":authority")
}

// IsProxysOwn reports whether a header frames a message or concerns one connection, so that no rule may edit it.
func IsProxysOwn(name string) bool {
	return slices.Contains([]string{"content-length", "transfer-encoding", "connection", "upgrade"}, strings.ToLower(name))
}

func unsupportedEdits(message proto.Message, path config.Path) (flaws []config.Flaw) {
	operations, ok := message.(*networking.Headers_HeaderOperations)
	if !ok {
		return nil
	}
	for operation, headers := range map[string]map[string]string{"set": operations.Set, "add": operations.Add} {
		for name, value := range headers {
			flaws = append(flaws, unsupportedEdit(name, value, path.Field(operation).Field(name))...)
		}
	}
	return append(flaws, unsupportedRemovals(operations.Remove, path)...)
}

const asItStands, ownReason = "the text is sent as it stands", "the proxy writes it for each connection"

// unsupportedEdit takes a header that is set or added.
func unsupportedEdit(name, value string, path config.Path) []config.Flaw {
	switch _, err := format.Header(value); {
	case IsProxysOwn(name):
		return []config.Flaw{unsupported(path, "an edit of this header", ownReason)}
	case IsAuthority(name) && format.HasOperator(value):
		return []config.Flaw{unsupported(path, "operators in the authority", asItStands)}
	case err != nil:
		return []config.Flaw{unsupported(path, err.Error(), asItStands)}
	}
	return nil
}

func unsupportedRemovals(names []string, edits config.Path) (flaws []config.Flaw) {
	for i, name := range names {
		if IsProxysOwn(name) || IsAuthority(name) {
			flaws = append(flaws, unsupported(edits.Field("remove").Index(i), "an edit of this header", ownReason))
		}
	}
	return flaws
}
