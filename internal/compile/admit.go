package compile

import (
	"github.com/clewmesh/clew/internal/config"
	"github.com/clewmesh/clew/internal/config/validate"
)

// admitted is an object and what became of it.
type admitted struct {
	given    config.Object
	indexed  config.Object // nil if it is left out; a stand-in if it fails closed
	findings []config.Finding
}

func admit(object config.Object) admitted {
	a := admitted{given: object, indexed: object}
	severity, reason, flaws := config.Error, config.InvalidSpec, validate.Flaws(object)
	if len(flaws) > 0 {
		a.indexed = failClosed(object, flaws)
	} else {
		severity, reason, flaws = config.Warning, config.Unsupported, validate.Unsupported(object)
	}
	for _, flaw := range flaws {
		a.findings = append(a.findings, config.Finding{
			Severity: severity, Reason: reason, Object: object.Metadata().Ref, Field: flaw.Field, Message: flaw.Message,
		})
	}
	a.findings = append(a.findings, takeovers(a.indexed)...)
	return a
}
