package cli

import (
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"

	"github.com/clewmesh/clew/internal/dashboard"
	"github.com/clewmesh/clew/internal/local"
	"github.com/clewmesh/clew/internal/printable"
)

func (f *upFlags) printWelcome(w io.Writer, mesh *local.Mesh, board *dashboard.Dashboard) error {
	text := addressTable(mesh.Addresses()) + "Dashboard: " + board.URL()
	if f.traffic {
		text += "\nSample requests are flowing. The log below leaves them out.\n"
	} else {
		text += " (--traffic fills it with sample requests)\n"
	}
	if suggestion := mesh.Suggestion(); suggestion != "" {
		text += "Try: " + suggestion + "\n"
	}
	_, err := io.WriteString(w, text+"A workload's PROXY sends requests as that workload, with curl -x.\nSaving a file applies it. Ctrl-C stops the mesh.\n\n")
	return err
}

func addressTable(addresses local.Addresses) string {
	var table strings.Builder
	w := tabwriter.NewWriter(&table, 0, 0, 3, ' ', 0)
	if len(addresses.Gateways) > 0 {
		fmt.Fprintln(w, "GATEWAY\tPORT\tADDRESS\tMETRICS")
		for _, gateway := range addresses.Gateways {
			for _, port := range slices.Sorted(maps.Keys(gateway.Ports)) {
				fmt.Fprintf(w, "%s\t%d\t%s\t%s\n", gateway.Name, port, gateway.Ports[port], gateway.Metrics)
			}
			if len(gateway.Ports) == 0 {
				fmt.Fprintf(w, "%s\t-\tno Gateway selects it\t%s\n", gateway.Name, gateway.Metrics)
			}
		}
		fmt.Fprintln(w)
	}
	if len(addresses.Workloads) > 0 {
		fmt.Fprintln(w, "WORKLOAD\tPROXY\tMETRICS\tAPP")
		for _, workload := range addresses.Workloads {
			app := printable.Line(workload.App)
			if !workload.Sidecar {
				app += ", with no sidecar"
			}
			fmt.Fprintf(w, "%s\t%s\t%s\t%s\n", workload.Name, workload.Proxy, workload.Metrics, app)
		}
		fmt.Fprintln(w)
	}
	_ = w.Flush() // a builder takes everything
	return table.String() + trustAdvice(addresses)
}

// trustAdvice says how to call the servers whose certificates had to be made.
func trustAdvice(addresses local.Addresses) string {
	made := addresses.Certificates
	if made == nil {
		return ""
	}
	var text strings.Builder
	text.WriteString("Certificates were made for Secrets that the files lack. To trust them:\n")
	for _, server := range made.Servers {
		options := "--cacert " + strconv.Quote(made.CA)
		if server.Mutual {
			options += " --cert " + strconv.Quote(made.Client)
		}
		for _, gateway := range addresses.Gateways {
			if address, ok := gateway.Ports[server.Port]; ok && gateway.Name == server.Gateway {
				fmt.Fprintf(&text, "  curl %s --connect-to ::%s https://%s/\n", options, address, server.Host)
			}
		}
	}
	return text.String() + "\n"
}
