"""The workspace: the one folder that the file tools may touch."""

from functools import partial

import streamlit as st

from bigtool import Workbench
from bigtool.ui import markup, notices


def show(bench: Workbench) -> None:
    fold = st.expander("Workspace files", icon=":material/folder:", type="compact", key="files", on_change="rerun")
    if not fold.open:
        return
    workspace, round_ = bench.catalog.workspace, st.session_state.setdefault("upload-round", 0)
    with fold:
        uploads = st.file_uploader("Upload for the file tools", accept_multiple_files=True, key=f"upload-{round_}")
        names = workspace.files()
        replaced = [upload.name for upload in uploads if upload.name in names]
        if replaced:
            notices.warning(f"The workspace already has {', '.join(replaced)}.")
        if uploads and (not replaced or st.button("Replace")):
            with notices.attempt(f"Saved {markup.counted(len(uploads), 'file')} in the workspace."):
                for upload in uploads:
                    workspace.save(upload.name, upload.getvalue())
                st.session_state["upload-round"] += 1
        if name := st.selectbox("File", names, placeholder="No files yet"):
            content, bare_name = partial(workspace.read, name), name.rpartition("/")[2]
            st.download_button("Download", content, bare_name, icon=":material/download:", on_click="ignore")
