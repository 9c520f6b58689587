# Installs the licences of the libraries that are compiled into lmc, as Debian's packages have them.
function(lmc_install_notices destination)
  foreach(package libcli11-dev libdlpack-dev libflatbuffers-dev libfmt-dev libprotobuf-dev
          libhowardhinnant-date-dev libonnx-dev libutf8proc-dev libxxhash-dev nlohmann-json3-dev
          zlib1g-dev)
    set(notice /usr/share/doc/${package}/copyright)
    if(EXISTS ${notice})
      file(REAL_PATH ${notice} notice)
      install(FILES ${notice} DESTINATION ${destination}/third-party RENAME ${package})
    endif()
  endforeach()
endfunction()
