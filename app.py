"""What `streamlit run` starts. The pages are in pages/."""

from bigtool.ui import shell

shell.navigate()
